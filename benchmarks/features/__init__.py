"""Every feature's time, through the command and through Python, beside a peer or a floor."""
