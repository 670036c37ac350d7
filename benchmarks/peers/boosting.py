"""LightGBM or EBM on a saved split: boosting.py LIBRARY FOLDER TASK CORES."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

library, folder, task, cores = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
warnings.simplefilter("ignore")
table = pd.read_csv(folder / "table.csv")
y = table.pop("target").to_numpy(float)
for name in table.select_dtypes(exclude="number"):
    table[name] = table[name].astype("category")
table.columns = [f"x{at}" for at in range(table.shape[1])]


def with_lightgbm(X, y):
    import lightgbm

    options = {
        "objective": {"number": "regression", "binary": "binary", "count": "poisson"}[task],
        "learning_rate": 0.05,
        "num_leaves": 31 if len(y) >= 2000 else 8,
        "num_threads": cores,
        "verbose": -1,
    }
    data, stop = lightgbm.Dataset(X, y), lightgbm.early_stopping(50, verbose=False)
    losses = lightgbm.cv(
        options, data, 5000, nfold=5, stratified=task == "binary", callbacks=[stop]
    )
    return lightgbm.train(options, lightgbm.Dataset(X, y), len(next(iter(losses.values())))).predict


def with_ebm(X, y):
    from interpret import glassbox

    if task == "binary":
        model = glassbox.ExplainableBoostingClassifier(n_jobs=cores).fit(X, y)
        return lambda rows: model.predict_proba(rows)[:, 1]
    objective = "poisson_deviance" if task == "count" else "rmse"
    return (
        glassbox.ExplainableBoostingRegressor(objective=objective, n_jobs=cores).fit(X, y).predict
    )


__import__("lightgbm" if library == "lightgbm" else "interpret.glassbox")
found = []
for test in np.load(folder / "tests.npy"):
    started = time.perf_counter()
    predict = (with_lightgbm if library == "lightgbm" else with_ebm)(table[~test], y[~test])
    found.append((time.perf_counter() - started, predict(table[test]).tolist()))
print(
    json.dumps(
        {
            "seconds": np.mean([each[0] for each in found]),
            "predictions": [each[1] for each in found],
        }
    )
)
