"""One module a way of laying examples out in records."""
