"""Runs stored requests later, on the same code as direct ones."""
