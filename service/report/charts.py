"""The charts of a model's report."""

from typing import TYPE_CHECKING

import numpy as np

from service.model.model import Ranking, Scatter, Selected
from service.report.canvas import BLUE, GREY, INK, ORANGE, PALETTE, label, log_scale, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def importances(ranked: list[tuple[str, float]], outcome: str) -> str:
    names, sizes = [label(name, 40) for name, _ in ranked], [size for _, size in ranked]

    def paint(axes: "Axes") -> None:
        bars = axes.barh(range(len(sizes)), sizes, 0.68, color=BLUE)
        axes.bar_label(
            bars,
            [f"{size:,.0f}" if 100 <= size < 1e7 else f"{size:.3g}" for size in sizes],
            padding=4,
            fontsize=8,
        )
        axes.set_yticks(range(len(names)), names, color=INK)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.set_xlim(0, 1.1 * max(sizes))
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel(f"How far it typically moves {outcome}")

    return svg(paint, (10, 0.85 + 0.26 * len(names)), left=0.3 + 0.075 * max(map(len, names)))


def validation_curve(selected: Selected) -> str:
    shown = selected.alphas > 0
    alphas = selected.alphas[shown]
    mean, error, train = (curve[shown] for curve in selected.deviance_curves)

    def paint(axes: "Axes") -> None:
        axes.fill_between(
            alphas, np.maximum(mean - error, 0), mean + error, color=BLUE, alpha=0.15, linewidth=0
        )
        axes.plot(alphas, mean, color=BLUE, label="Held out, ± one standard error")
        axes.plot(alphas, train, color=ORANGE, label="Training")
        _alpha_axis(axes, selected)
        axes.set_ylabel("Mean deviance" if selected.deviances else "Mean squared error")
        if mean.max() > 5 * mean.min() > 0:
            # Or the steep end would flatten the part where the choice is made.
            axes.set_ylim(0, 4 * mean.min())
        axes.legend(loc="upper left", frameon=True, edgecolor="none", framealpha=0.9)

    return svg(paint)


def coefficient_path(selected: Selected) -> str:
    shown = selected.alphas > 0

    def paint(axes: "Axes") -> None:
        lines = [
            axes.plot(selected.alphas[shown], path[shown], color=colour, linewidth=1.3)[0]
            for path, colour in zip(selected.paths.values(), PALETTE, strict=False)
        ]
        _alpha_axis(axes, selected)
        axes.set_ylabel("Standardized coefficient")
        names = [label(name, 14) for name in selected.paths][: len(lines)]
        axes.legend(
            lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, handlelength=1
        )

    return svg(paint, right=1.25)


def predicted_against_actual(scatter: Scatter, target: str) -> str:
    def paint(axes: "Axes") -> None:
        _points(axes, scatter.predicted, scatter.predicted + scatter.residuals)
        ends = [scatter.predicted.min(), scatter.predicted.max()]
        axes.plot(ends, ends, color=INK, linewidth=0.9)
        axes.set(xlabel=f"Predicted {label(target)}", ylabel=f"Actual {label(target)}")

    return svg(paint)


def residuals(scatter: Scatter, target: str) -> str:
    def paint(axes: "Axes") -> None:
        _points(axes, scatter.predicted, scatter.residuals)
        axes.axhline(0, color=INK, linewidth=0.9)
        axes.set(xlabel=f"Predicted {label(target)}", ylabel="Actual less predicted")

    return svg(paint)


def roc(ranking: Ranking) -> str:
    def paint(axes: "Axes") -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.9, linestyle="--")
        axes.plot(ranking.false_positive_rate, ranking.true_positive_rate, color=BLUE)
        axes.set(xlabel="Share of negative rows flagged", ylabel="Share of positive rows found")

    return svg(paint)


def calibration(ranking: Ranking) -> str:
    def paint(axes: "Axes") -> None:
        top = max(ranking.predicted.max(), ranking.observed.max())
        axes.plot([0, top], [0, top], color=GREY, linewidth=0.9, linestyle="--")
        axes.plot(ranking.predicted, ranking.observed, "o-", markersize=4.5, color=BLUE)
        axes.set(xlabel="Predicted probability", ylabel="Share that were positive")

    return svg(paint)


def _points(axes: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    axes.plot(
        x,
        y,
        "o",
        markersize=3.6,
        markeredgewidth=0,
        color=BLUE,
        alpha=0.45 if len(x) > 100 else 0.8,
    )


def _alpha_axis(axes: "Axes", selected: Selected) -> None:
    log_scale(axes, "x")
    axes.set_xlabel("Alpha: a stronger penalty to the right")
    if chosen := selected.alphas[selected.step]:
        axes.axvline(chosen, color=INK, linewidth=0.9, linestyle="--")
