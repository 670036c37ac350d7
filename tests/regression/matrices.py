"""A matrix and its target as a request body."""

from tests.oracles import as_arrow


def arrow(X, y, **others):
    return as_arrow({f"x{j}": X[:, j] for j in range(X.shape[1])} | {"y": y} | others)
