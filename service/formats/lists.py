"""Columns of Python values, as JSON and spreadsheets give them, as a Table."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from service.errors import InvalidError, shown
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.table import Table

_NUMERIC = {int, float, NoneType}


def table_of_lists(columns: Mapping[str, Sequence[object]], n_rows: int, hints: Hints) -> Table:
    given = list(columns.values())
    numbers: dict[str, Any] = {}
    others: dict[str, pa.ChunkedArray] = {}
    names = named_columns(list(columns))
    for at, name in names.items():
        values = given[at]
        if len(values) != n_rows:
            raise InvalidError(
                "length_mismatch",
                f"Column {shown(name)} has {len(values):,} values where the first has {n_rows:,}.",
                column=name,
            )
        kinds = set(map(type, values))
        if kinds <= _NUMERIC and not hints.wants_text(name):
            numbers[name] = values
        elif list in kinds or dict in kinds:
            # Refused only if the column is used.
            others[name] = pa.chunked_array([pa.nulls(n_rows, pa.list_(pa.null()))])
        else:
            spelled = values if kinds <= {str, NoneType} else list(map(_spelled, values))
            others[name] = pa.chunked_array([pa.array(spelled, pa.large_string())])
    matrix = np.empty((n_rows, len(numbers)))
    try:
        if n_rows < 100:
            matrix.T[:] = list(numbers.values()) or [0]
        else:
            for at, values in enumerate(numbers.values()):
                matrix[:, at] = values
    except OverflowError:
        raise InvalidError(
            "number_out_of_range", "A whole number is too large for float64."
        ) from None
    return Table(
        list(names.values()), matrix, dict(zip(numbers, range(len(numbers)), strict=True)), others
    )


def _spelled(value: object) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    text = None if value is None else str(value)
    # A real 1.125 beside text must not be taken for a thousand and more.
    return (
        f"{text}0"
        if isinstance(value, float) and str(value)[-4:-3] == "." and "e" not in str(value)
        else text
    )
