"""How time grows when a table's levels or columns grow tenfold."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import at_most, duration
from benchmarks.peers.timing import best_time
from benchmarks.requests import frame_of
from tests.oracles import ARROW, PARQUET, problem
from tests.server import Server


def with_levels(method, api, n_levels):
    """Twenty rows for each level."""
    random, (X, y) = np.random.default_rng(0), problem(20 * n_levels, 5)
    levels = random.integers(n_levels, size=len(y))
    frame = frame_of(X, y + random.normal(size=n_levels)[levels])
    file = frame.assign(shop=[f"s{each}" for each in levels]).to_csv(index=False)
    return partial(api.fit, file, target="y", method=method)


def with_text_columns(api, n_columns):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(["AA", "AB", "BB"], (100, n_columns))).add_prefix("x")
    file = frame.assign(y=random.normal(size=100)).to_csv(index=False)
    return partial(api.fit, file, target="y", method="ridge", alpha=1)


def explaining(api, n_columns):
    file = frame_of(*problem(10_000, n_columns)).to_parquet()
    table = {"dataset_id": api.ask("/datasets", file, media_type=PARQUET)["dataset_id"]}
    model = api.fit(**table, target="y", method="ridge", alpha=1)
    body = table | {"model_id": model["model_id"], "explain": True}
    return lambda: api.post("/predict", json=body, headers={"accept": ARROW}).raise_for_status()


WORK = {
    "Ridge by cross-validation, 5,000 levels": (partial(with_levels, "ridge"), 5_000),
    "`auto`, 5,000 levels": (partial(with_levels, "auto"), 5_000),
    "Ridge, 100 rows by 10,000 text columns": (with_text_columns, 10_000),
    "`explain`, a dataset of 10,000 rows by 1,000 columns": (explaining, 1_000),
}


def measure(folder):
    yield ["Work", "Time", "At a tenth of the size", "Ratio", "Limit"]
    with Server(folder) as server:
        server.api.timeout = 900
        for label, (prepare, size) in WORK.items():
            small, large = (best_time(prepare(server.api, each))[0] for each in (size // 10, size))
            yield [
                label,
                duration(large),
                duration(small),
                *at_most(large / small, 11, "{:.1f}×".format),
            ]
