"""Standard errors of a fit with no penalty."""
