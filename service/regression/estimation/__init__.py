"""Fitting and scoring folds. fitter.py is the interface, and each loss implements it."""
