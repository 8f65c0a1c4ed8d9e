"""Scores made elsewhere, turned into dumps."""
