"""Terms that are learned on training rows and replayed at prediction."""
