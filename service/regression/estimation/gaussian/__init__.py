"""Squared error: the fitter that works from moments."""
