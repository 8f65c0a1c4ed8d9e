"""One module a file format. Each gives a `Table`."""
