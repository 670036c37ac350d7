"""Cross-validation: grids of alphas, their curves, and the choice."""
