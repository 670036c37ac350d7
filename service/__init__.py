"""Ridgeline: a REST service for linear regression."""

__version__ = "0.1.0"
