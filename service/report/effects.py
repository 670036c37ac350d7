"""The chart of one effect: a curve, a column's levels, or a pair's surface."""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from service.report.canvas import BLUE, GREY, INK, ORANGE, label, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

Effect = dict[str, Any]

_LEVELS = 14
_SIZE = (5, 2.9)
# For each cycle, where its ticks are in days, and their labels.
_CYCLES = {
    "weekday": (range(7), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]),
    "season": ([0, 90, 181, 273], ["Jan", "Apr", "Jul", "Oct"]),
    "hour": ([0, 0.25, 0.5, 0.75], ["0:00", "6:00", "12:00", "18:00"]),
}


def charts_of(effect: Effect, dates: set[str]) -> list[tuple[str, str]]:
    """With their titles. A date has one for its trend and one for each cycle."""
    names, cycles = effect["columns"], effect["cycles"]
    if len(names) > 1:
        kinds = iter(cycles)
        scales = [next(kinds, "date") if name in dates else "" for name in names]
        return [(" × ".join(names), _surface(effect, scales))] if effect["x"] else []
    (name,), found = names, []
    if effect["x"] and _are_levels(effect["x"]):
        found.append((name, _levels(effect["x"], np.array(effect["effect"], float))))
    elif effect["x"]:
        found.append((name, _curve(effect, "date" if name in dates else "")))
    return found + [(f"{name}, by {kind}", _curve(cycle, kind)) for kind, cycle in cycles.items()]


def _are_levels(points: list[Any]) -> bool:
    return not isinstance(points[0], float)


def _curve(effect: Effect, scale: str) -> str:
    def paint(axes: "Axes") -> None:
        axes.axhline(0, color=GREY, linewidth=0.8)
        marker = "o" if len(effect["x"]) <= 7 else None
        axes.plot(
            effect["x"], np.array(effect["effect"], float), color=BLUE, marker=marker, markersize=4
        )
        if effect.get("missing") is not None:
            axes.axhline(
                effect["missing"], color=ORANGE, linewidth=1, linestyle="--", label="If missing"
            )
            axes.legend()
        _ticks(axes.xaxis, effect["x"], scale)

    return svg(paint, _SIZE)


def _levels(levels: list[str | None], effects: np.ndarray) -> str:
    order = np.argsort(-effects)
    if len(order) > _LEVELS:
        order = np.append(order[: _LEVELS // 2], order[-_LEVELS // 2 :])
    names = [_level(levels[at]) for at in order]

    def paint(axes: "Axes") -> None:
        axes.barh(
            range(len(order)),
            effects[order],
            0.68,
            color=np.where(effects[order] > 0, BLUE, ORANGE),
        )
        axes.set_yticks(range(len(order)), names, color=INK)
        axes.set_ylim(len(order) - 0.4, -0.6)
        axes.grid(False, axis="y")
        if len(order) < len(levels):
            axes.set_xlabel(f"The highest and the lowest of {len(levels):,} levels")

    return svg(paint, _SIZE, left=0.3 + 0.075 * max(map(len, names)))


def _surface(effect: Effect, scales: list[str]) -> str:
    table, sides = np.nan_to_num(np.array(effect["effect"], float)), [effect["x"], effect["y"]]
    for at, points in enumerate(sides):
        if _are_levels(points):  # Those that the pair moves most.
            kept = np.sort(np.argsort(-np.abs(table).max(axis=1 - at))[:_LEVELS])
            table, sides[at] = table.take(kept, at), [points[each] for each in kept]
    # Levels have room for their names only down the side.
    step = (
        -1
        if _are_levels(sides[0]) and len(sides[0]) >= len(sides[1]) * _are_levels(sides[1])
        else 1
    )
    names, sides, scales = effect["columns"][::step], sides[::step], scales[::step]

    def paint(axes: "Axes") -> None:
        reach = np.abs(table).max()
        mesh = axes.pcolormesh(
            table.T if step == 1 else table, cmap="RdBu", vmin=-reach, vmax=reach
        )
        for axis, points, scale, most in zip(
            (axes.xaxis, axes.yaxis), sides, scales, (5, _LEVELS), strict=True
        ):
            places = np.arange(len(points))[:: -(-len(points) // most)]
            axis.set_ticks(
                places + 0.5,
                [_point(points[at], scale, 200 // (21 - most)) for at in places],
                fontsize=8,
            )
        axes.set_xlabel(f"{label(names[0], 24)} across, {label(names[1], 24)} up")
        bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
        bar.solids.set_rasterized(False)  # type: ignore[union-attr]

    return svg(paint, _SIZE, left=1.5 if _are_levels(sides[1]) else 0.8, right=0.8)


def _ticks(axis: "Axis", points: list[float], scale: str) -> None:
    if scale in _CYCLES:
        axis.set_ticks(*_CYCLES[scale])
    elif scale:
        days = np.linspace(points[0], points[-1], 4)
        axis.set_ticks(days, [_point(day, scale) for day in days.tolist()])


def _point(point: float | str | None, scale: str, limit: int = 20) -> str:
    if not isinstance(point, float):
        return _level(point, min(limit, 18))
    if scale == "weekday":
        return _CYCLES[scale][1][int(point) % 7]
    if scale == "hour":
        return f"{point * 24:.0f}:00"
    if scale and abs(point) < 700_000:
        return (date(1970, 1, 1) + timedelta(int(point))).strftime(
            "%b" if scale == "season" else "%Y-%m-%d"
        )
    return f"{point:,.0f}" if 1e3 <= abs(point) < 1e9 else f"{point:.3g}"


def _level(level: str | None, limit: int = 20) -> str:
    return "(missing)" if level is None else label(level, limit)
