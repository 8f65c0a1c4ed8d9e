"""A file's labels, and how they are matched to classes."""
