"""The three kinds of chart, laid out for `templates/charts.html`.

Text is never scaled and users' words are HTML, so the browser wraps them at any width, in any
script. Only the marks and the ticks are SVG.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, floor, log, log10
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from service.arrays import Floats
from service.views.scales import Scale, change, ticks, written

BLUE, ORANGE, GREY, INK = "#2563a8", "#c4620a", "#8a93a0", "#1f2733"
PALETTE = [BLUE, ORANGE, "#2e8b57", "#b03a5b", "#7456b5", "#1596a6", "#8c6d31", "#c95fb0", GREY]

# In pixels: the narrowest that a chart is drawn, and the widest character of a tick's label.
_NARROWEST, _CHARACTER = 280, 7.6


class Series(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    # A `band` is the outline of an area. `steps` are a line with a dot at each point.
    mark: Literal["line", "dashes", "dots", "steps", "band"] = "line"
    name: str | None = None


@dataclass(frozen=True)
class Axis:
    title: str
    scale: Scale = "linear"
    # By default, those of the data.
    limits: tuple[float, float] | None = None


@dataclass
class Plot:
    title: str
    # Says in words what the marks show.
    description: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""
    kind: str = field(default="plot", init=False)

    def __post_init__(self) -> None:
        xs, ys = ([np.asarray(each[side], float) for each in self.series] for side in (0, 1))
        across, up = self.x.limits or _limits(xs), self.y.limits or _limits(ys)
        # Shares of the drawing area, from its top left, with their labels.
        self.y_ticks = [(1 - at, text) for at, text in _placed(self.y.scale, up, 6)]
        self.left = min(0.6, (_width(self.y_ticks) + 10) / _NARROWEST)
        self.width = 0.98 - self.left
        self.x_ticks = self._fitting_ticks(across)
        self.paths = [
            _path(_share(x, across), 1 - _share(y, up), each.mark)
            for x, y, each in zip(xs, ys, self.series, strict=True)
        ]

    def _fitting_ticks(self, limits: tuple[float, float]) -> list[tuple[float, str]]:
        """As many as stay clear of each other and of the chart's edges."""
        found, end, room = [], 0.0, self.width * _NARROWEST
        candidates = _placed(self.x.scale, limits, 6)
        if _width(candidates) * len(candidates) > room and self.x.scale != "weekday":
            candidates = _placed(self.x.scale, limits, 4)
        for at, text in candidates:
            middle, half = self.left * _NARROWEST + at * room, _CHARACTER * len(text) / 2
            if middle - half >= end and middle + half <= _NARROWEST:
                found.append((at, text))
                end = middle + half + 4
        return found


@dataclass
class Bars:
    title: str
    # What the names and the sizes are.
    headings: tuple[str, str]
    names: Sequence[str]
    sizes: Sequence[float]
    texts: Sequence[str]
    note: str = ""
    kind: str = field(default="bars", init=False)

    @property
    def rows(self) -> list[tuple[str, float, float, bool, str]]:
        """Each name, where its bar starts, its length, whether it is negative, and its text."""
        low, high = min(0, *self.sizes), max(0, *self.sizes)
        span = (high - low) or 1
        return [
            (name, (min(size, 0) - low) / span, abs(size) / span, size < 0, text)
            for name, size, text in zip(self.names, self.sizes, self.texts, strict=True)
        ]


@dataclass
class Grid:
    """A table whose cells are coloured by their values."""

    title: str
    # The columns' names, down the side and across the top, and their values.
    sides: tuple[str, str]
    down: Sequence[str]
    across: Sequence[str]
    values: Floats
    scale: Scale
    note: str = ""
    kind: str = field(default="grid", init=False)

    @property
    def has_key(self) -> bool:
        """Whether the headings across are too long for a cell, and letters stand in."""
        return any(len(each) > 6 or not each.replace("−", "").isascii() for each in self.across)

    @property
    def cells(self) -> list[list[tuple[str, str]]]:
        reach = float(np.abs(self.values).max()) or 1.0
        return [
            [
                (
                    f"{BLUE if value > 0 else ORANGE}{round(140 * abs(value) / reach):02x}",
                    change(self._rounded(value, reach), self.scale),
                )
                for value in row
            ]
            for row in self.values.tolist()
        ]

    def _rounded(self, value: float, reach: float) -> float:
        """To few enough digits for a narrow cell."""
        if self.scale == "ratio":
            return log(float(f"{exp(min(max(value, -700), 700)):.2g}")) if reach > 0.5 else value
        return round(value, 1 - floor(log10(reach)) + (reach >= 1))


Chart = Plot | Bars | Grid


def extent(values: ArrayLike, scale: Scale = "linear") -> str:
    low, high = np.nanmin(values), np.nanmax(values)
    return f"from {written(low, scale)} to {written(high, scale)}"


def _limits(series: list[Floats]) -> tuple[float, float]:
    values = np.concatenate(series)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    is_flat = high - low <= max(1e-12 * abs(high), 1e-290)
    margin = max(abs(high) / 10, 1) if is_flat else (high - low) / 16
    return low - margin, high + margin


def _share(values: Floats, limits: tuple[float, float]) -> Floats:
    return (values - limits[0]) / (limits[1] - limits[0])


def _placed(scale: Scale, limits: tuple[float, float], most: int) -> list[tuple[float, str]]:
    low, high = limits
    return [((at - low) / (high - low), text) for at, text in ticks(scale, *limits, most).items()]


def _width(placed: list[tuple[float, str]]) -> float:
    return _CHARACTER * max((len(text) for _, text in placed), default=0)


def _path(x: Floats, y: Floats, mark: str) -> tuple[str, str]:
    """The line and the dots, in thousandths. A dot is a stroke of no length, so it stays round."""
    points = np.column_stack([x, y])
    shown = (1000 * points[np.isfinite(points).all(axis=1)]).clip(-1e5, 1e5)
    places = [f"{across:.0f} {down:.0f}" for across, down in shown.tolist()]
    line = "M" + "L".join(places) if places and mark != "dots" else ""
    return line, "".join(f"M{each}h0" for each in places) if mark in ("dots", "steps") else ""
