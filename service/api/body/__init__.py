"""From the bytes of a request to its options and its table."""
