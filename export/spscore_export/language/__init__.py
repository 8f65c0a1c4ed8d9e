"""Exporting a language model: its graphs, its proof and its bundle."""
