"""scikit-learn, adelie or glum on a saved problem: python_solvers.py LIBRARY FOLDER CORES.

They are handed columns that are standardized once, which is less work than once in each fold.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from timing import best_time

library, folder, cores = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
task = json.loads((folder / "task.json").read_text())
y, folds = np.fromfile(folder / "y"), np.fromfile(folder / "folds", np.int32)
X = np.fromfile(folder / "X").reshape(-1, len(y)).T
splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(folds.max() + 1)]
warnings.simplefilter("ignore")


def with_scikit_learn(l1_ratio, alphas):
    from sklearn import linear_model as linear

    if task["kind"] == "ols":
        return 0, linear.LinearRegression().fit(X, y).coef_
    if task["kind"] == "loo":
        model = linear.RidgeCV(alphas * len(y)).fit(X, y)
        return model.alpha_ / len(y), model.coef_
    if l1_ratio:
        model = linear.ElasticNetCV(l1_ratio=l1_ratio, alphas=alphas, cv=splits, n_jobs=cores).fit(
            X, y
        )
        return model.alpha_, model.coef_
    errors = 0
    for train, test in splits:  # One decomposition serves every alpha.
        model = linear.Ridge(alphas * len(train), solver="svd")
        model.fit(X[train], np.tile(y[train, None], len(alphas)))
        errors += ((y[test, None] - model.predict(X[test])) ** 2).sum(axis=0)
    alpha = alphas[errors.argmin()]
    return alpha, linear.Ridge(alpha * len(y)).fit(X, y).coef_


def with_adelie(l1_ratio, alphas):
    """As its cv_grpnet does, which cannot be given folds: held-out rows get no weight."""
    import adelie

    def path(weights):
        glm = getattr(adelie.glm, task["family"])(y, weights=weights / weights.sum())
        options = {"early_exit": False, "progress_bar": False, "n_threads": cores}
        return adelie.grpnet(X, glm, alpha=l1_ratio, lmda_path=alphas, **options)

    errors = 0
    for k, (_, test) in enumerate(splits):
        state = path(1.0 * (folds != k))
        eta = state.betas @ X[test].T + state.intercepts[:, None]
        errors += LOSSES[task["family"]](y[test], eta).sum(axis=1)
    best, state = errors.argmin(), path(np.ones(len(y)))
    return alphas[best], state.betas[best].toarray()[0], state.intercepts[best]


def with_glum(l1_ratio, alphas):
    from glum import GeneralizedLinearRegressorCV

    model = GeneralizedLinearRegressorCV(
        family=task["family"], l1_ratio=l1_ratio, alphas=alphas, cv=splits, n_jobs=cores
    ).fit(X, y)
    return model.alpha_, model.coef_, model.intercept_


LOSSES = {
    "gaussian": lambda y, eta: (y - eta) ** 2,
    "binomial": lambda y, eta: np.logaddexp(0, eta) - y * eta,
    "poisson": lambda y, eta: np.exp(eta) - y * eta,
}
solve = {"adelie": with_adelie, "glum": with_glum, "scikit-learn": with_scikit_learn}[library]
__import__("sklearn.linear_model" if library == "scikit-learn" else library)
seconds, found = best_time(
    lambda: [solve(ratio, np.array(alphas)) for ratio, alphas in task["curves"]]
)
alpha, slopes, *intercept = found[-1]
result = {"alpha": float(alpha), "slopes": slopes.tolist(), "intercept": float(sum(intercept))}
print(json.dumps({"seconds": seconds, **result}))
