"""What each column, or each pair of them, does to the prediction on the link's scale."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import hypot

import numpy as np

from service.arrays import Floats, Ints
from service.columns.levels import MISSING
from service.columns.values import Values
from service.features.additive import NO_AXIS, Additive, Axis
from service.features.encoder import MISSING_LABEL
from service.model.model import Model

Points = list[float] | list[str | None]

# Points along a curve of a linear model, and along a surface's side; and how many surfaces are
# drawn.
_CURVE_POINTS, _SIDE_POINTS, _SURFACES, _SURFACE_CELLS = 41, 9, 50, 1 << 22


@dataclass
class Effect:
    columns: list[str]
    importance: float
    x: Points = field(default_factory=list)
    # (len(x),), or for a pair (len(x), len(y)).
    effect: Floats = field(default_factory=lambda: np.zeros(0))
    y: Points | None = None
    # For a number with gaps in training, the effect of a gap.
    missing: float | None = None
    # For a date, by cycle: the days into it, and the effect there.
    cycles: dict[str, tuple[list[float], Floats]] = field(default_factory=dict)


def effects_of(model: Model) -> list[Effect]:
    found = _additive(model, model.additive) if model.additive else _linear(model)
    return sorted(
        (each for each in found if each.importance > 0), key=lambda each: -each.importance
    )


def node_values(model: Model, tables: Additive) -> dict[str, float]:
    """An additive model's curves and levels, named as terms."""
    found = {}
    for at, (first, second) in enumerate(tables.blocks):
        if second == NO_AXIS:
            axis, values = tables.axes[first], tables.table(at)[:, 0].tolist()
            name = (model.columns.categories if axis.kind == "levels" else model.columns.numbers)[
                axis.column
            ]
            stem = (
                f"{name}="
                if axis.kind == "levels"
                else f"{name}@"
                if axis.kind == "curve"
                else f"{axis.kind}({name})@"
            )
            labels = (
                MISSING_LABEL
                if point is None
                else point
                if isinstance(point, str)
                else f"{point:.15g}"
                for point in _points(model, axis)
            )
            found.update(
                {
                    stem + label: value
                    for label, value in zip(labels, values[_inside(axis)], strict=True)
                }
            )
            if values[-1] and axis.kind == "curve":
                found[f"{name}={MISSING_LABEL}"] = values[-1]
    return found


def _additive(model: Model, tables: Additive) -> Iterator[Effect]:
    sources = tables.sources(model.columns.numbers, model.columns.categories)
    for columns, importance in model.importances:
        found = Effect(list(columns), importance)
        blocks = [at for at, names in enumerate(sources) if set(names) == set(columns)]
        # A date can have several surfaces with one column; the largest is shown.
        for at in sorted(blocks, key=lambda at: np.ptp(tables.table(at))):
            (first, second), table = tables.blocks[at], tables.table(at)
            axis = tables.axes[first]
            if len(columns) == 2:
                found.columns, found.effect = (
                    list(sources[at]),
                    table[_inside(axis), _inside(tables.axes[second])],
                )
                found.x, found.y = _points(model, axis), _points(model, tables.axes[second])
                found.cycles = {
                    each.kind: ([], np.zeros(0))
                    for each in (axis, tables.axes[second])
                    if each.kind not in ("curve", "levels")
                }
            elif second == NO_AXIS and axis.kind in ("curve", "levels"):
                found.x, found.effect, found.missing = (
                    _points(model, axis),
                    table[_inside(axis), 0],
                    float(table[-1, 0]) or None,
                )
            elif second == NO_AXIS:
                found.cycles[axis.kind] = axis.knots.tolist(), table[:-1, 0]
        yield found


def _inside(axis: Axis) -> slice:
    """Every node but the one for gaps, and a curve's two beyond the training range."""
    return slice(1, -2) if axis.kind == "curve" else slice(-1)


def _points(model: Model, axis: Axis) -> Points:
    return (
        _levels(model, model.columns.categories[axis.column])
        if axis.kind == "levels"
        else np.append(axis.knots, 0)[_inside(axis)].tolist()
    )


def _levels(model: Model, name: str) -> list[str | None]:
    return [None if level == MISSING else level for level in model.columns.reading(name).levels]


def _linear(model: Model) -> Iterator[Effect]:
    columns, encoder, slopes = model.columns, model.encoder, model.slopes
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    sources, stored = (
        encoder.term_sources(columns),
        {frozenset(names): size for names, size in model.importances},
    )
    for term in np.flatnonzero(slopes).tolist():
        groups[tuple(dict.fromkeys(sources[term]))].append(term)
    for name, span in zip(columns.categories, encoder.level_spans, strict=False):
        if groups.pop((name,), None):
            effect = slopes[span] - model.mean[span] @ slopes[span]
            yield Effect(
                [name], float(np.sqrt(model.mean[span] @ effect**2)), _levels(model, name), effect
            )
    # Terms that are uncorrelated, as a number and its gaps are, need no stored importance.
    sizes = (slopes * term_spreads(model)).tolist()
    found = {
        names: Effect(
            list(names), stored.get(frozenset(names)) or hypot(*(sizes[at] for at in terms))
        )
        for names, terms in groups.items()
    }
    _draw_curves(
        model,
        {names[0]: (found[names], terms) for names, terms in groups.items() if len(names) == 1},
        bool(stored),
    )
    for names in sorted(
        (each for each in groups if len(each) == 2), key=lambda each: -found[each].importance
    )[:_SURFACES]:
        _draw_surface(model, found[names], np.array(groups[names]))
    yield from found.values()


def term_spreads(model: Model) -> Floats:
    """The terms' standard deviations. With no intercept, the stored ones are about zero."""
    return (
        model.std if model.fit_intercept else np.sqrt(np.maximum(model.std**2 - model.mean**2, 0))
    )


def _parts(model: Model, numbers: Floats, codes: Ints) -> Floats:
    """Of shape (rows, dense terms): what each adds to the baseline."""
    values = Values(numbers, np.arange(numbers.shape[1]), codes.astype(np.int32), True)
    dense = np.arange(model.encoder.n_dense)
    with np.errstate(all="ignore"):
        return (
            model.encoder.encode(values, np.arange(len(numbers))).dense(dense, model.mean)
            * model.slopes[dense]
        )


def _draw_curves(
    model: Model, curves: dict[str, tuple[Effect, list[int]]], are_exact: bool
) -> None:
    if not curves:
        return
    encoder, places = model.encoder, {name: at for at, name in enumerate(model.columns.numbers)}
    x = np.linspace(model.low, model.high, 2 if encoder.is_linear else _CURVE_POINTS)
    numbers = np.vstack([x, np.full(len(places), np.nan)])
    parts = _parts(
        model, numbers, np.full((len(numbers), len(model.columns.categories)), -1)
    ).T.copy()
    gappy, points = set(encoder.gaps.tolist()), x.T.tolist()
    for name, (found, terms) in curves.items():
        effect = parts[terms[0]] if len(terms) == 1 else parts[terms].sum(axis=0)
        found.x, found.effect = points[places[name]], effect[:-1]
        found.missing = float(effect[-1]) if places[name] in gappy else None
        if len(terms) > 1 and not (encoder.is_linear or are_exact):
            found.importance = float(effect[:-1].std())  # Format 1 kept too little to do better.


def _draw_surface(model: Model, found: Effect, terms: Ints) -> None:
    columns, sides = model.columns, list[Points]()
    for name in found.columns:
        at = None if name in columns.categories else columns.numbers.index(name)
        sides.append(
            _levels(model, name)
            if at is None
            else np.linspace(model.low[at], model.high[at], _SIDE_POINTS).tolist()
        )
    shape = len(sides[0]), len(sides[1])
    if shape[0] * shape[1] * model.encoder.n_dense > _SURFACE_CELLS:
        return
    numbers, codes = (
        np.tile(model.encoder.fill, (shape[0] * shape[1], 1)),
        np.full((shape[0] * shape[1], len(columns.categories)), -1),
    )
    for name, side, steps in zip(
        found.columns, sides, np.indices(shape).reshape(2, -1), strict=True
    ):
        if name in columns.categories:
            codes[:, columns.categories.index(name)] = steps
        else:
            numbers[:, columns.numbers.index(name)] = np.array(side)[steps]
    found.x, found.y = sides
    found.effect = _parts(model, numbers, codes)[:, terms].sum(axis=1).reshape(shape)
