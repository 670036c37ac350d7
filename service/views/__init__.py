"""HTML and charts. Templates escape everything that they are given."""
