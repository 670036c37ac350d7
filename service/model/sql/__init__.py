"""A model as one SELECT statement."""
