"""The stored model, and predicting with it."""
