"""The HTML report: its verdict, its plots and its page."""
