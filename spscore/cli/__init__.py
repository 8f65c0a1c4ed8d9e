"""The Typer command line. Each command has a module, which parses, calls the Python API and prints."""
