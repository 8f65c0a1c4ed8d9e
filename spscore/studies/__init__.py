"""Grids of models, sets and methods."""
