"""The training rows: their roles, counts, folds and batches."""
