"""scikit-learn or adelie on a saved problem: python_solvers.py LIBRARY FOLDER CORES.

Both are handed columns that are standardized once, which is less work than once in each fold.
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
        glm = adelie.glm.gaussian(y, weights=weights / weights.sum())
        options = {"early_exit": False, "progress_bar": False, "n_threads": cores}
        return adelie.grpnet(X, glm, alpha=l1_ratio, lmda_path=alphas, **options)

    errors = 0
    for k, (_, test) in enumerate(splits):
        state = path(1.0 * (folds != k))
        errors += ((y[test] - state.betas @ X[test].T - state.intercepts[:, None]) ** 2).sum(axis=1)
    return alphas[errors.argmin()], path(np.ones(len(y))).betas[errors.argmin()].toarray()[0]


solve = with_adelie if library == "adelie" else with_scikit_learn
__import__("adelie" if library == "adelie" else "sklearn.linear_model")
seconds, found = best_time(
    lambda: [solve(ratio, np.array(alphas)) for ratio, alphas in task["curves"]]
)
print(
    json.dumps({"seconds": seconds, "alpha": float(found[-1][0]), "slopes": found[-1][1].tolist()})
)
