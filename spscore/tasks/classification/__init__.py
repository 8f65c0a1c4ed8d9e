"""Classification of one text or a pair."""
