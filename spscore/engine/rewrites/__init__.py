"""Changes that are made to a graph as it loads, one per module. None of them changes a file of the bundle."""
