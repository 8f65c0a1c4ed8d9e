"""Reading files into examples: formats, columns and labels."""
