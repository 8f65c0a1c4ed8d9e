"""Risk-coverage measures and their intervals."""
