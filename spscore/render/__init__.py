"""Documents: what a result says, and the back ends that write it as text, Markdown, HTML and LaTeX."""
