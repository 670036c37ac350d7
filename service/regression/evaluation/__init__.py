"""A stored model on rows that it has not seen."""
