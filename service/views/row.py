"""One row as a form, and its prediction explained."""

from collections.abc import Sequence
from contextlib import suppress
from math import exp, floor, isfinite, log10
from typing import Any

from ridgeline.schemas.models import Model
from ridgeline.schemas.results import Prediction
from service.columns.levels import MISSING
from service.model.inputs import Input
from service.views.charts import Bars
from service.views.effects import effect_scale
from service.views.names import shortened
from service.views.scales import change, figure, moment

_LISTED = 12


def usual_row(inputs: Sequence[Input]) -> dict[str, Any]:
    return cells_of(inputs, list(map(usual_text, inputs)))


def usual_text(column: Input) -> str:
    if isinstance(column.usual, str):
        return "" if column.usual == MISSING else column.usual
    if column.kind == "boolean":
        return "yes" if column.usual >= 0.5 else "no"
    if column.kind == "date":
        return moment(column.usual, not (column.low.is_integer() and column.high.is_integer()))
    span = column.high - column.low
    is_whole = span >= 1 and column.low.is_integer() and column.high.is_integer()
    places = 0 if is_whole else 2 - floor(log10(span)) if span > 0 else 15
    return f"{round(column.usual, places) + 0.0:.15g}"


def hint(column: Input) -> str:
    if column.kind == "date":
        return f"Fitted from {moment(column.low, False)} to {moment(column.high, False)}"
    if column.kind != "number":
        return ""
    if column.unit == "%":
        return f"Fitted from {figure(column.low)} to {figure(column.high)}, where 0.3 is 30%"
    low, high = (
        f"{each:.0f}" if 1e5 < abs(each) < 1e16 else f"{each:.6g}"
        for each in (column.low, column.high)
    )
    return f"Fitted from {low} to {high} {column.unit or ''}"


def cells_of(inputs: Sequence[Input], texts: Sequence[str]) -> dict[str, Any]:
    """A number field always sends a decimal point, whatever the model's own table had."""
    cells: dict[str, Any] = {}
    for column, text in zip(inputs, texts, strict=False):
        cells[column.name] = text.strip().replace("\r\n", "\n") or None
        if column.kind == "number":
            with suppress(ValueError):
                cells[column.name] = float(text) if isfinite(float(text)) else text
    return cells


def explained(model: Model, found: Prediction, cells: dict[str, Any]) -> tuple[str, Bars]:
    """The prediction for an average row, and what each cell does to it."""
    assert found.baseline is not None
    parts = sorted(
        ((name, values[0] or 0.0) for name, values in (found.contributions or {}).items()),
        key=lambda part: -abs(part[1]),
    )
    short = shortened([*cells, *map(_shown, cells.values())])
    names = [f"{short[name]} = {short[_shown(cells[name])]}" for name, _ in parts[:_LISTED]]
    sizes = [size for _, size in parts[:_LISTED]]
    if rest := parts[_LISTED:]:
        names.append(f"The other {len(rest):,} together")
        sizes.append(sum(size for _, size in rest))
    scale = effect_scale(model)
    start = found.baseline if scale == "linear" else exp(min(found.baseline, 700))
    bars = Bars("", ("Cell", "Effect"), names, sizes, [change(size, scale) for size in sizes])
    return f"{start / (1 + start):.1%}" if model.positive else figure(start, 4), bars


def _shown(cell: Any) -> str:
    return "(empty)" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell)
