"""Every option, declared once. This package imports nothing slow, so that `--help` is shown at once."""
