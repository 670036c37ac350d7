"""The charts of /learning-curve and /bias-variance, drawn from their replies."""

from typing import TYPE_CHECKING, Any

import numpy as np

from service.report.canvas import BLUE, GREY, INK, ORANGE, PALETTE, log_scale, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Reply = dict[str, Any]


def learning_curve(reply: Reply) -> str:
    order = np.argsort(reply["sizes"])
    sizes, entries = np.array(reply["sizes"])[order], reply["curve"] or [reply]
    entries = entries[:: -(-len(entries) // len(PALETTE))]
    errors = np.array([[each["train_mse"], each["test_mse"]] for each in entries], dtype=float)[
        :, :, order
    ]

    def paint(axes: "Axes") -> None:
        for entry, (train, test), colour in zip(entries, errors, PALETTE, strict=False):
            swept = _swept(entries)
            name = f"{swept} {entry[swept]:g}" if reply["curve"] else "Held out"
            axes.plot(sizes, test, "o-", markersize=3.5, color=colour, label=name)
            axes.plot(sizes, train, "--", color=colour if reply["curve"] else ORANGE, linewidth=1.1)
        axes.plot([], [], "--", color=GREY if reply["curve"] else ORANGE, label="Training")
        # Tiny training sets can miss by orders of magnitude, which would flatten everything else.
        axes.set_ylim(0, _ceiling(errors[:, 1], errors[:, 1, -1]))
        axes.set(xlabel="Training rows", ylabel="Mean squared error")
        axes.legend()

    return svg(paint, (7, 4.2))


def bias_variance(reply: Reply) -> str:
    parts = (
        {"bias2": "Bias²", "noise": "Noise"}
        if reply["noise"] is not None
        else {"bias2_plus_noise": "Bias² + noise"}
    )
    parts |= {"variance": "Variance", "mse": "Expected error"}
    colours = {"noise": GREY, "variance": ORANGE, "mse": INK}

    def paint_one(axes: "Axes") -> None:
        sizes = [reply[part] or 0 for part in parts]
        bars = axes.bar(
            list(parts.values()), sizes, 0.6, color=[colours.get(part, BLUE) for part in parts]
        )
        axes.bar_label(bars, [f"{size:.3g}" for size in sizes], padding=3)
        axes.margins(y=0.1)
        axes.grid(False, axis="x")
        axes.set_ylabel("Squared error")

    def paint_sweep(axes: "Axes") -> None:
        swept = _swept(reply["curve"])
        entries = sorted(reply["curve"], key=lambda each: each[swept])
        x = np.array([each[swept] for each in entries])
        for part, name in parts.items():
            axes.plot(
                x,
                np.array([each[part] for each in entries], float),
                "o-",
                markersize=3.5,
                color=colours.get(part, BLUE),
                label=name,
            )
        if swept == "alpha" and x[0] > 0:
            log_scale(axes, "x")
        totals = np.array([each["mse"] for each in entries], float)
        axes.set_ylim(0, _ceiling(totals, np.array([np.median(totals)])))
        axes.set(xlabel=swept.capitalize(), ylabel="Squared error")
        axes.legend()

    return svg(paint_sweep if reply["curve"] else paint_one, (7, 4.2))


def _swept(entries: list[Reply]) -> str:
    return "degree" if len({each["degree"] for each in entries}) > 1 else "alpha"


def _ceiling(values: np.ndarray, typical: np.ndarray) -> float | None:
    top = 1.08 * min(np.nan_to_num(values).max(), 5 * np.nan_to_num(typical).max())
    return float(top) if 0 < top < np.inf else None
