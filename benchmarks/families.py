"""Logistic and Poisson lasso cross-validation, in process, beside glmnet, adelie and glum."""

import numpy as np

from benchmarks.common import duration, peer_program, verdict
from benchmarks.peers.timing import best_time
from benchmarks.solvers import best_run, save_arrays
from service.regression import fitting
from service.regression.data.training_data import TrainingData
from service.regression.selection.choice import cross_validate
from service.regression.spec import Estimator, FitSpec, FoldSpec, Search
from service.runtime.threads import limit_library_threads
from service.table import Table
from tests.glm_oracles import glm_kkt, glm_problem

# Rows, columns, and the target ratio.
SHAPES = [(1_000, 20, 3), (10_000, 50, 3), (100_000, 100, 5), (10_000, 500, 3), (200, 5_000, 3)]


def lasso(folder):
    yield [
        "Family and shape",
        "Ridgeline",
        "glmnet",
        "adelie",
        "glum",
        "Against the fastest",
        "Target",
    ]
    for family in ("binomial", "poisson"):
        for n, d, target in SHAPES:
            yield [f"{family}: {n:,} × {d:,}", *compare(folder, family, n, d, target)]


def shaped(family, n, d):
    X, y = glm_problem(family, n, d, 0.5, seed=1, size=2 if family == "binomial" else 0.8)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    top = np.abs(X.T @ (y - y.mean())).max() / n
    return X, y, (top * np.geomspace(1, 1e-3 if n > d else 1e-2, 100)).tolist()


def ours(family, X, y, alphas):
    """From a bare matrix to the finished model; and the training data, which has the folds."""
    limit_library_threads()
    names, matrix = [*(f"x{j}" for j in range(X.shape[1])), "y"], np.column_stack([X, y])

    def run():
        data = TrainingData.of(Table.of_matrix(names, matrix), FitSpec("y", family), FoldSpec(10))
        return fitting.refit(cross_validate(data, Search(Estimator.all_of("lasso"), alphas))), data

    with np.errstate(all="ignore"):
        return best_time(run)


def compare(folder, family, n, d, target):
    X, y, alphas = shaped(family, n, d)
    seconds, (model, data) = ours(family, X, y, alphas)
    save_arrays(
        folder, X, y, data.in_memory, {"kind": "cv", "family": family, "curves": [(1, alphas)]}
    )
    results = [
        {
            "seconds": seconds,
            "alpha": model.alpha,
            "slopes": model.coefficients,
            "intercept": model.intercept,
        }
    ]
    patience = max(10, 6 * seconds)
    for environment, program, script, first in (
        ("r", "Rscript", "glmnet.R", ()),
        ("adelie", "python", "python_solvers.py", ("adelie",)),
        ("glum", "python", "python_solvers.py", ("glum",)),
    ):
        program = peer_program(environment, program)
        # glmnet spends two cores on folds, and the others inside a fit.
        ways = [
            (program, script, (*first, folder, cores), cores if first else 1) for cores in (2, 1)
        ]
        results.append(best_run(ways, round(patience)))
    finished = [each["seconds"] for each in results[1:] if each and "patience" not in each]
    ratio, target = verdict(min(finished, default=round(patience)) / seconds, target)
    return [
        *(cell(family, X, y, each) for each in results),
        ("" if finished else "over ") + ratio,
        target,
    ]


def cell(family, X, y, result):
    if result is None:
        return "missing"
    if "patience" in result:
        return f"over {result['patience']} s"
    error = glm_kkt(
        family, X, y, np.array(result["slopes"]), result["intercept"], result["alpha"], 1
    )
    return f"{duration(result['seconds'])} ({error:.0e})"
