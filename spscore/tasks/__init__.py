"""What differs by task: encode, decode, judge."""
