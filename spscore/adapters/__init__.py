"""Scores made elsewhere: one adapter for each kind of table or log, and the one step that makes their dump."""
