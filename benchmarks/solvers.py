"""In process, beside scikit-learn, glmnet and adelie, on the same grid and folds."""

import json
import sys

import numpy as np

from benchmarks.common import duration, peer_program, run_peer, verdict
from benchmarks.peers.timing import best_time
from service.regression import fitting
from service.regression.data.training_data import TrainingData
from service.regression.selection.choice import cross_validate
from service.regression.spec import Estimator, FitSpec, FoldSpec, Search
from service.runtime.threads import CORES, limit_library_threads, parallel_map
from service.table import Table
from tests.oracles import kkt, problem

# Rows, columns, the correlation of neighbouring columns, and how many columns matter.
SHAPES = {
    "small": (442, 10, 0.5, 10),
    "classroom": (120, 100, 0, 10),
    "tall": (200_000, 100, 0.5, 20),
    "correlated": (5_000, 500, 0.9, 20),
    "square": (2_000, 2_000, 0.3, 20),
    "wide": (200, 10_000, 0.3, 10),
    "0.99-correlated": (1_000, 300, 0.99, 20),
    "dense truth": (3_000, 400, 0.5, 400),
    "n close to d": (520, 500, 0.5, 50),
    "50,000 columns": (150, 50_000, 0.3, 10),
}
LASSO_TARGETS = {"small": 15, "classroom": 10, "tall": 20, "correlated": 10, "square": 5, "wide": 8}
# Any other work's is 2.
OTHER_TARGETS = {"elastic net at 0.05": 3, "ridge, leave-one-out": 1}
OTHER_WORK = [
    *(("lasso", shape) for shape in list(SHAPES)[6:]),
    *(
        ("elastic net", shape)
        for shape in ("small", "classroom", "correlated", "dense truth", "wide")
    ),
    ("elastic net at 0.05", "wide"),
    *(("ridge", shape) for shape in ("small", "correlated", "wide")),
    *(("linear", shape) for shape in ("small", "classroom")),
    *(("ridge, leave-one-out", shape) for shape in ("small", "dense truth")),
    *(("least squares", shape) for shape in ("small", "tall", "correlated", "wide")),
]
HEADING = ["Ridgeline", "scikit-learn", "glmnet", "adelie", "Against the fastest", "Target"]


def shaped(name):
    n, d, correlation, real = SHAPES[name]
    X, y = problem(n, d, correlation, seed=1, real=real)
    # glmnet scales y itself, which would change what its elastic net's alpha means.
    return (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()


def lasso(folder):
    yield ["Shape", *HEADING]
    for shape, target in LASSO_TARGETS.items():
        n, d, *_ = SHAPES[shape]
        yield [f"{shape}: {n:,} × {d:,}", *compare(folder, "lasso", shape, target)]


def other_methods(folder):
    yield ["Work", *HEADING]
    for work, shape in OTHER_WORK:
        yield [f"{work}; {shape}", *compare(folder, work, shape, OTHER_TARGETS.get(work, 2))]


def product_rate(_):
    limit_library_threads()
    square = np.random.default_rng(0).normal(size=(2000, 2000))
    seconds, _ = best_time(
        lambda: list(parallel_map(lambda _: square @ square.T.copy(), range(CORES)))
    )
    peak = CORES * 2 * 2000**3 / seconds
    yield [
        "Least-squares fit",
        "Time",
        f"Share of the matrix-product rate, {peak / 1e9:.0f} GFLOP/s",
    ]
    for n, d in ((200_000, 100), (100_000, 500), (30_000, 2000)):
        seconds, _ = ours(*problem(n, d), "least squares", [])
        yield [f"{n:,} × {d:,}", duration(seconds), f"{n * d * d / seconds / peak:.0%}"]


def compare(folder, work, shape, target):
    X, y = shaped(shape)
    ratios = {
        "lasso": [1],
        "elastic net": [0.5],
        "elastic net at 0.05": [0.05],
        "linear": [0, 0.5, 1],
    }.get(work, [0])
    top, depth = np.abs(X.T @ y).max() / len(y), 1e-3 if len(y) > X.shape[1] else 1e-2
    # One grid serves all of `linear`, as it does when the caller gives one.
    grid = (
        np.geomspace(1, depth, 100) * top / ratios[-1]
        if ratios[-1]
        else np.geomspace(1e3, 1e-4, 100)
    )
    curves = [(ratio, grid.tolist()) for ratio in ratios]
    seconds, model = ours(X, y, work, curves)
    kind = {"least squares": "ols", "ridge, leave-one-out": "loo"}.get(work, "cv")
    save(folder, X, y, kind, curves)
    results = [
        {
            "seconds": seconds,
            "alpha": model.alpha,
            "slopes": model.coefficients,
            "ratio": model.l1_ratio,
        }
    ]
    results += [
        best_run(settings) for settings in peer_settings(folder)[: 3 if kind == "cv" else 1]
    ]
    cells = [cell(X, y, result, ratios[-1]) for result in results]
    fastest = min(result["seconds"] for result in results[1:] if result)
    return [*cells, *["–"] * (4 - len(cells)), *verdict(fastest / seconds, target)]


def peer_settings(folder):
    """For each peer, its ways to run, as program, script, arguments and BLAS threads."""
    r, adelie, script = peer_program("r", "Rscript"), peer_program("adelie"), "python_solvers.py"
    return [
        # scikit-learn can spend two cores on folds or inside BLAS.
        [
            (sys.executable, script, ("scikit-learn", folder, jobs), blas)
            for jobs, blas in ((2, 1), (1, 2), (1, 1))
        ],
        [(r, "glmnet.R", (folder, cores), 1) for cores in (2, 1)],
        [(adelie, script, ("adelie", folder, cores), cores) for cores in (2, 1)],
    ]


def best_run(settings, patience=12):
    runs = [
        run_peer(program, script, *arguments, threads=threads, patience=patience)
        for program, script, arguments, threads in settings
    ]
    return min(filter(None, runs), key=lambda run: run["seconds"], default=None)


def ours(X, y, work, curves):
    """From a bare matrix to the finished model, with its checks, metrics and findings."""
    limit_library_threads()
    names, matrix = [*(f"x{j}" for j in range(X.shape[1])), "y"], np.column_stack([X, y])
    method = work.split(",")[0].split(" at")[0].replace(" ", "_")

    def run():
        table = Table.of_matrix(names, matrix)
        if work == "least squares":
            return fitting.fit(
                TrainingData.of(table, FitSpec("y"), None), Estimator("ols", None), 0.0, 1
            )
        search = Search(
            Estimator.all_of(method, [curves[0][0]] if method == "elastic_net" else []),
            curves[0][1],
        )
        data = TrainingData.of(table, FitSpec("y"), FoldSpec("loo" if "leave" in work else 10))
        return fitting.refit(cross_validate(data, search))

    return best_time(run)


def save(folder, X, y, kind, curves):
    batch = TrainingData.of(
        Table.of_matrix(["x", "y"], np.column_stack([y, y])), FitSpec("y"), FoldSpec(10)
    ).in_memory
    save_arrays(folder, X, y, batch, {"kind": kind, "family": "gaussian", "curves": curves})


def save_arrays(folder, X, y, batch, task):
    folds = np.empty(len(y), np.int32)
    folds[batch.order] = np.repeat(np.arange(11), np.diff(batch.starts))
    for name, array in (("X", np.ascontiguousarray(X.T)), ("y", y), ("folds", folds)):
        array.tofile(folder / name)
    (folder / "task.json").write_text(json.dumps(task))
    (folder / "family").write_text(task["family"] + "\n")
    np.savetxt(folder / "curves", [[ratio, *alphas] for ratio, alphas in task["curves"]])


def cell(X, y, result, l1_ratio):
    """The time, and the chosen model's worst violation of the optimality conditions."""
    if result is None:
        return "missing"
    if "patience" in result:
        return f"over {result['patience']} s"
    if not result["alpha"]:
        return duration(result["seconds"])
    error = kkt(X, y, np.array(result["slopes"]), 0, result["alpha"], result.get("ratio", l1_ratio))
    return f"{duration(result['seconds'])} ({error:.0e})"
