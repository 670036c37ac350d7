"""Bytes to tables, and predictions back to bytes."""
