"""Threads, stopping, memory claims and compiled kernels."""
