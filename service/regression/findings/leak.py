"""A target that some columns give away."""

import numpy as np

from service.model.model import Finding
from service.regression.findings.fitted import Fitted, naming


def leak(fitted: Fitted, r2: float) -> Finding | None:
    """A few columns give the target back all but exactly, and the others add nothing."""
    rows = fitted.rows
    if r2 < (0.8 if fitted.alpha_was_given else 0.99) or len(rows) < 20:
        return None
    leading = np.sort(np.argsort(-np.abs(fitted.standardized))[:8])
    x = np.column_stack([np.nan_to_num(rows.dense(leading)), rows.y])
    x -= x.mean(axis=0)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->j", x, x)), 1e-300)
    products = x.T @ x
    shares = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
    unexplained = ((x[:, -1] - x[:, :-1] @ shares) ** 2).sum()
    if unexplained > 1e-3:
        return None
    columns = fitted.design.columns
    sources = fitted.design.term_sources()
    needed = np.abs(shares) > max(1e-6, 3 * np.sqrt(unexplained))
    names = list(dict.fromkeys(name for term in leading[needed] for name in sources[term]))
    # A precise measurement fits this well too, but does not make real predictors redundant.
    displaced = (np.abs(products[:-1, -1][~needed]) > max(0.2, 4 / np.sqrt(len(rows)))).any()
    if len(names) == len(columns.names):
        is_leak = needed.sum() == 1 and unexplained < 1e-16
    else:
        is_leak = displaced or unexplained < (1e-5 if len(names) == 1 else 1e-8)
    if not (is_leak and 0 < len(names) <= 3):
        return None
    return naming(
        "target_leak",
        "The target can be worked out almost exactly from {}. If that is because they are "
        "made from it, or are known only afterwards, name them in `exclude` and fit again.",
        names,
    )
