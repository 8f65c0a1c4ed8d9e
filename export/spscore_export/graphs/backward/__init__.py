"""The backward pass of a tuned graph, which gives the variance under dropout to first order."""
