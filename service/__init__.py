"""Ridgeline: a REST service for regression."""
