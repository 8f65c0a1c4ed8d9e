"""A run: its chunks, its workers, its journal and its output."""
