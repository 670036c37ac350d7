"""Curves for columns and surfaces for pairs, each as smooth as the rows call for."""
