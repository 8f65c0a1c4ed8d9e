"""One module a confidence method."""
