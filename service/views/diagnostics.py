"""The charts of /learning-curve and /bias-variance, drawn from their replies."""

from typing import Any

import numpy as np

from service.views.charts import BLUE, GREY, INK, ORANGE, PALETTE, Axis, Plot, Series, extent
from service.views.rendering import render
from service.views.scales import figure

Reply = dict[str, Any]


def learning_curve(reply: Reply) -> str:
    order = np.argsort(reply["sizes"])
    sizes, entries = np.array(reply["sizes"])[order], reply["curve"] or [reply]
    entries, series = entries[:: -(-len(entries) // len(PALETTE))], []
    swept = _swept(entries)
    errors = np.array([[each["train_mse"], each["test_mse"]] for each in entries], float)[
        ..., order
    ]
    for entry, (train, test), colour in zip(entries, errors, PALETTE, strict=False):
        name = f"{swept} {entry[swept]:g}" if reply["curve"] else "Held out"
        series += [
            Series(sizes, test, colour, "steps", name),
            Series(sizes, train, colour, "dashes"),
        ]
    # Tiny training sets can miss by orders of magnitude, which would flatten everything else.
    up = Axis("Mean squared error", limits=_limits(errors[:, 1], errors[:, 1, -1]))
    series.append(Series([], [], GREY, "dashes", "Training"))
    description = f"With all rows, the held-out error is {figure(errors[0, 1, -1])}."
    return _svg(Plot("Learning curve", description, Axis("Training rows"), up, series))


def bias_variance(reply: Reply) -> str:
    is_split = reply["noise"] is not None
    parts = (
        {"bias2": "Bias²", "noise": "Noise"} if is_split else {"bias2_plus_noise": "Bias² + noise"}
    )
    parts |= {"variance": "Variance", "mse": "Expected error"}
    colours = {"noise": GREY, "variance": ORANGE, "mse": INK}
    entries = reply["curve"] or [reply]
    swept = _swept(entries)
    entries = sorted(entries, key=lambda each: each[swept])
    x = np.array([each[swept] for each in entries], float)
    is_log = swept == "alpha" and x[0] > 0
    series = [
        Series(
            np.log(x) if is_log else x,
            np.array([each[part] for each in entries], float),
            colours.get(part, BLUE),
            "steps",
            name if reply["curve"] else f"{name}: {figure(reply[part])}",
        )
        for part, name in parts.items()
    ]
    totals = np.nan_to_num(np.array([each["mse"] for each in entries], float))
    along = Axis(swept.capitalize(), "log" if is_log else "linear")
    up = Axis("Squared error", limits=_limits(totals, np.median(totals, keepdims=True)))
    return _svg(Plot("Bias and variance", f"The error runs {extent(totals)}.", along, up, series))


def _svg(plot: Plot) -> str:
    return render("chart.svg", chart=plot)


def _swept(entries: list[Reply]) -> str:
    return "degree" if len({each["degree"] for each in entries}) > 1 else "alpha"


def _limits(values: np.ndarray, typical: np.ndarray) -> tuple[float, float] | None:
    top = 1.08 * min(np.nan_to_num(values).max(), 5 * np.nan_to_num(typical).max())
    return (0, float(top)) if 1e-290 < top < np.inf else None
