"""The charts of a model's effects: their sizes, and each one's curve, levels or surface."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from ridgeline.schemas.models import Effect, Model
from service.arrays import Floats, Ints
from service.views.charts import GREY, ORANGE, Axis, Bars, Chart, Grid, Plot, Series
from service.views.names import shortened
from service.views.scales import Scale, change, figure, told_apart, written

_LEVELS, _DOWN, _ACROSS = 14, 8, 5
_CYCLES = {"weekday": "day of the week", "season": "time of year", "hour": "time of day"}


def effect_scale(model: Model) -> Scale:
    return "linear" if model.family == "gaussian" and not model.target_transform else "ratio"


def importances(model: Model, effects: Sequence[Effect]) -> Bars:
    sizes = [each.importance for each in effects]
    texts = (
        [f"±{figure(size)}" for size in sizes]
        if effect_scale(model) == "linear"
        else [written(size, "ratio") for size in sizes]
    )
    short = shortened(model.feature_names)
    names = [" × ".join(short[name] for name in each.columns) for each in effects]
    return Bars("", ("Column", "Typical effect"), names, sizes, texts)


def charts_of(model: Model, effect: Effect) -> Iterator[Chart]:
    """A date has one for its trend and one for each cycle."""
    scale, name = effect_scale(model), effect.columns[0]
    values = np.array(effect.effect, float)
    if effect.x and effect.y is not None:
        yield _surface(model, effect, np.nan_to_num(values))
    if len(effect.columns) > 1:
        return
    kind = model.columns[name].type
    if effect.x and kind in ("category", "boolean"):
        if kind == "boolean":
            values = np.append(values[[0, -1]], effect.missing or [])
        levels = ["no", "yes", None][: len(values)] if kind == "boolean" else effect.x
        yield _levels(name, list(map(level_name, levels)), values, scale)
    elif effect.x:
        along = Axis(model.columns[name].unit or "", "date" if kind == "date" else "linear")
        yield _curve(name, along, np.array(effect.x), values, scale, effect.missing)
    for cycle, found in effect.cycles.items():
        along, title = Axis("", cast("Scale", cycle)), f"{name}, by {_CYCLES[cycle]}"
        yield _curve(title, along, np.array(found.x), np.array(found.effect), scale, None)


def level_name(level: object) -> str:
    return "(missing)" if level is None else str(level)


def _curve(
    title: str, along: Axis, x: Floats, values: Floats, scale: Scale, missing: float | None
) -> Plot:
    ends, known = x[[0, -1]], np.nan_to_num(values)
    series = [
        Series(ends, [0, 0], GREY, "dashes"),
        Series(x, values, mark="steps" if 2 < len(x) <= 7 else "line"),
    ]
    if missing is not None:
        series.append(Series(ends, [missing] * 2, ORANGE, "dashes", "If it is missing"))
    lowest, highest = (
        f"{change(known[at], scale)} at {written(x[at], along.scale)}"
        for at in (known.argmin(), known.argmax())
    )
    description = f"The effect of {title} is lowest, {lowest}, and highest, {highest}."
    return Plot(title, description, along, Axis("", scale), series)


def _levels(title: str, names: list[str], values: Floats, scale: Scale) -> Bars:
    order, note = np.argsort(-values), ""
    if len(order) > _LEVELS:
        order = np.append(order[: _LEVELS // 2], order[-_LEVELS // 2 :])
        note = f"The highest and the lowest of {len(names):,} values."
    sizes = values[order].tolist()
    texts = [change(size, scale) for size in sizes]
    short = shortened(names)
    return Bars(title, ("Value", "Effect"), [short[names[at]] for at in order], sizes, texts, note)


def _surface(model: Model, effect: Effect, table: Floats) -> Grid:
    cycles, short = iter(effect.cycles), shortened(model.feature_names)
    sides: list[tuple[str, Sequence[Any], str]] = []
    for name, points in zip(effect.columns, (effect.x, effect.y or []), strict=True):
        kind = model.columns[name].type
        sides.append((short[name], points, next(cycles, kind) if kind == "date" else kind))
    # Levels and dates have room for their names only down the side.
    room = [(kind in ("category", "date"), len(points)) for _, points, kind in sides]
    if room[1] > room[0]:
        sides, table = sides[::-1], table.T
    sizes = np.abs(table)
    (rows, down), (columns, across) = (
        _shown(*side[1:], sizes.max(axis=other), most)
        for side, other, most in zip(sides, (1, 0), (_DOWN, _ACROSS), strict=True)
    )
    is_cut = any(
        kind == "category" and len(points) > len(kept)
        for (_, points, kind), kept in zip(sides, (rows, columns), strict=True)
    )
    return Grid(
        " × ".join(short[name] for name in effect.columns),
        (sides[0][0], sides[1][0]),
        down,
        across,
        table[np.ix_(rows, columns)],
        effect_scale(model),
        "Only the values that the pair moves most are shown." * is_cut,
    )


def _shown(points: Sequence[Any], kind: str, sizes: Floats, most: int) -> tuple[Ints, list[str]]:
    """The levels that the pair moves most, or evenly chosen numbers; and their names."""
    if kind == "category":
        kept = np.sort(np.argsort(-sizes)[:most])
        short = shortened(map(level_name, points))
        return kept, [short[level_name(points[at])] for at in kept]
    count = 2 if kind == "boolean" else most
    kept = np.unique(np.linspace(0, len(points) - 1, count).round().astype(np.int64))
    if kind == "boolean":
        return kept, ["no", "yes"][: len(kept)]
    scale = cast("Scale", "linear" if kind == "number" else kind)
    return kept, told_apart([points[at] for at in kept], scale)
