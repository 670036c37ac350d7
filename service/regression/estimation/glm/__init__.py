"""Binomial, Poisson, gamma and Tweedie losses, fitted by Newton steps."""
