"""`auto` on public tables, through HTTP, beside LightGBM and EBM on the same held-out quarters."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy
from scipy.stats import gmean

from benchmarks.common import (
    Wire,
    at_most,
    duration,
    megabytes,
    peer_program,
    run_peer,
    verdict,
    watching_memory,
)
from service.runtime.threads import CORES
from tests.oracles import ARROW, as_arrow
from tests.server import Server

LOSSES = {
    "number": lambda y, found: np.sqrt(np.mean((y - found) ** 2)),
    "binary": lambda y, found: -np.mean(np.log(np.where(y == 1, found, 1 - found).clip(1e-15))),
    "count": lambda y, found: 2 * np.mean(xlogy(y, y / found) - y + found),
}


def tables(most_splits=8):
    """Each one's name, task and rows, and which rows each split holds out.

    Small ones get several.
    """
    folder = Path(os.environ["RIDGELINE_REFERENCE_DATA"]) / "accuracy"
    for name, task, target, _ in pd.read_csv(folder / "index.tsv", sep="\t").itertuples(
        index=False
    ):
        frame = (
            pd.read_csv(folder / f"{name}.csv")
            .dropna(subset=target)
            .rename(columns={target: "target"})
        )
        if task == "binary":
            frame["target"] = 1 * (frame.target == frame.target.value_counts().idxmin())
        random, count = np.random.default_rng(0), int(np.clip(12_000 // len(frame), 1, most_splits))
        tests = np.array([random.permutation(len(frame)) < len(frame) // 4 for _ in range(count)])
        yield name, task, frame, tests


def ours(api, task, frame, tests, method):
    options, runs = {"target": "target", "method": method}, []
    for test in tests:
        train, started = frame[~test].to_csv(index=False), time.perf_counter()
        model = api.fit(train, **options, **{"family": "poisson"} if task == "count" else {})
        seconds, y = time.perf_counter() - started, frame.target[test].to_numpy()
        asked = {"interval": 0.9} if task == "number" else {}
        found = api.predict(model, frame[test].to_csv(index=False), **asked)
        runs.append({"seconds": seconds, "loss": LOSSES[task](y, np.array(found["predictions"]))})
        if asked:
            covered = pd.Series((found["lower"] <= y) & (y <= found["upper"]))
            fifths = np.argsort(np.argsort(found["predictions"])) * 5 // len(y)
            runs[-1] |= {
                f"fifth {at}": share for at, share in covered.groupby(fifths).mean().items()
            }
            runs[-1] |= {"coverage": covered.mean(), "claimed": np.sqrt(model["cv"]["mse"])}
            runs[-1]["width"] = np.mean(np.subtract(found["upper"], found["lower"]))
    result = pd.DataFrame(runs).mean().to_dict()
    scale = model["target_transform"] or (model["family"] if task == "number" else "gaussian")
    return result | {"chosen": model["method"] + ("" if scale == "gaussian" else f", {scale}")}


def peer(library, folder, task, frame, tests):
    frame.to_csv(folder / "table.csv", index=False)
    np.save(folder / "tests.npy", tests)
    run = run_peer(
        peer_program("boosting"),
        "boosting.py",
        library,
        folder,
        task,
        CORES,
        threads=CORES,
        patience=3600,
    )
    pairs = zip(tests, run["predictions"], strict=True)
    losses = [LOSSES[task](frame.target[test].to_numpy(), np.array(found)) for test, found in pairs]
    return {"seconds": run["seconds"], "loss": np.mean(losses)}


def against_lightgbm(folder):
    yield [
        "Table",
        "Rows × columns",
        "`auto` chose",
        "Loss over LightGBM's",
        "Over `linear`'s",
        "Time",
        "LightGBM's",
    ]
    found = []
    with Server(folder / "server") as server:
        for name, task, frame, tests in tables():
            auto, linear = (
                ours(server.api, task, frame, tests, each) for each in ("auto", "linear")
            )
            theirs = peer("lightgbm", folder, task, frame, tests)
            ratios = {
                "ratio": auto["loss"] / theirs["loss"],
                "to linear": auto["loss"] / linear["loss"],
            }
            found.append(
                auto | ratios | {"task": task, "slower": auto["seconds"] / theirs["seconds"]}
            )
            found[-1]["narrower"] = auto.get("width", np.nan) / linear.get("width", np.nan)
            shown = [f"{each:.3f}" for each in ratios.values()]
            times = [duration(each["seconds"]) for each in (auto, theirs)]
            yield [name, f"{len(frame):,} × {frame.shape[1] - 1}", auto["chosen"], *shown, *times]
    found = pd.DataFrame(found)
    numbers, others = found[found.task == "number"], found[found.task != "number"]
    worst_fifth = numbers.filter(like="fifth").min(axis=1).mean()
    for label, value, target in (
        (
            "RMSE over LightGBM's, 12 number targets",
            *at_most(gmean(numbers.ratio), 0.96, "{:.3f}".format),
        ),
        ("Loss over LightGBM's, the other 5", *at_most(gmean(others.ratio), 1, "{:.3f}".format)),
        (
            "Loss over `linear`'s, at worst",
            *at_most(found["to linear"].max(), 1.03, "{:.3f}".format),
        ),
        (
            "Cross-validated RMSE over held-out",
            f"{gmean(numbers.claimed / numbers.loss):.3f}",
            "0.95 to 1.05",
        ),
        ("Coverage of 90% intervals", f"{numbers.coverage.mean():.1%}", "88 to 92%"),
        (
            "… in each table's worst fifth",
            f"{worst_fifth:.1%}",
            "85%" + ", **missed**" * bool(worst_fifth < 0.85),
        ),
        ("… their width over `linear`'s", f"{gmean(numbers.narrower):.2f}", ""),
        ("Time over LightGBM's", *at_most(gmean(found.slower), 1, "{:.2f}".format)),
    ):
        yield [f"**{label}**", "", "", f"**{value}**", target and f"Target: {target}", "", ""]


def against_ebm(folder):
    yield ["Table", "Loss over EBM's", "Time", "EBM's"]
    found = []
    with Server(folder / "server") as server:
        for name, task, frame, tests in tables(most_splits=1):
            auto, theirs = (
                ours(server.api, task, frame, tests, "auto"),
                peer("ebm", folder, task, frame, tests),
            )
            found.append(
                (
                    task == "number",
                    auto["loss"] / theirs["loss"],
                    theirs["seconds"] / auto["seconds"],
                )
            )
            yield [
                name,
                f"{found[-1][1]:.3f}",
                duration(auto["seconds"]),
                duration(theirs["seconds"]),
            ]
    is_number, ratios, speeds = map(np.array, zip(*found, strict=True))
    yield [
        "**Number targets**",
        *(f"**{each}**" for each in at_most(gmean(ratios[is_number]), 1, "{:.3f}".format)[:1]),
        "",
        "Target: under 1",
    ]
    yield ["**The other targets**", f"**{gmean(ratios[~is_number]):.3f}**", "", ""]
    yield ["**Times as fast**", "", f"**{gmean(speeds):.0f}×**", "Target: 20×"]


def scale(folder):
    """A table of 20 columns with curves and pairs, as Arrow."""
    random = np.random.default_rng(0)
    X = random.normal(size=(20, 1_000_000))
    y = (
        np.sin(2 * X[:5]).sum(axis=0)
        + X[5] * X[6]
        + np.abs(X[7]) * (X[8] > 0)
        + X[9:12].sum(axis=0)
    )
    table = {f"x{at}": x for at, x in enumerate(X)} | {"y": y + random.normal(size=len(y))}
    yield ["", "Measured", "Target"]
    with Server(folder / "server") as server, watching_memory(server) as memory:
        api, times = server.api, []
        for n_rows in (100_000, 1_000_000):
            body = as_arrow({name: column[:n_rows] for name, column in table.items()})
            started = time.perf_counter()
            options = {"media_type": ARROW, "target": "y", "method": "auto", "name": "additive"}
            job = api.await_job(api.job("/fit", body, **options), seconds=1800)
            assert job["status"] == "succeeded", job
            times.append(time.perf_counter() - started)
            yield [f"`auto` on {n_rows:,} rows by 20 columns", duration(times[-1]), ""]
        yield ["… the second over the first", *at_most(times[1] / times[0], 10, "{:.1f}×".format)]
        yield ["The server's peak memory", *at_most(memory["peak"], 1.5e9, megabytes)]
        api.fit(body, media_type=ARROW, target="y", name="linear")
        wire, best = Wire(api), {}
        for name in ["additive", "linear"] * 20:
            row, started = (
                json.dumps({"model_id": name, "X": [X[:, 0].tolist()]}).encode(),
                time.perf_counter(),
            )
            for _ in range(200):
                wire.ask("/predict", row)
            best[name] = min(best.get(name, np.inf), time.perf_counter() - started)
    yield [
        "One-row predictions, over a linear model's rate",
        *verdict(best["linear"] / best["additive"], 0.67),
    ]
