"""Columns of Python values, as JSON and spreadsheets give them, as a Table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from service.errors import InvalidError, shown
from service.formats.arrow.tables import nested_column
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.runtime.work import checkpoint, claim_memory
from service.table import Table

_NUMERIC = {int, float, NoneType}


def table_of_lists(columns: Mapping[str, Sequence[object]], n_rows: int, hints: Hints) -> Table:
    given = list(columns.values())
    numbers: dict[str, Any] = {}
    others: dict[str, pa.ChunkedArray] = {}
    kept: dict[str, pa.ChunkedArray] = {}
    names = named_columns(list(columns))
    claim_memory(n_rows * (16 * len(names) + 80))
    for at, name in names.items():
        values = given[at]
        if len(values) != n_rows:
            raise InvalidError(
                "length_mismatch",
                f"Column {shown(name)} has {len(values):,} values where the first has {n_rows:,}.",
                column=name,
            )
        checkpoint()
        kinds = set(map(type, values))
        if (
            kinds <= _NUMERIC
            and not hints.wants_text(name)
            and not (int in kinds and _has_long(values))
        ):
            numbers[name] = values
        elif list in kinds or dict in kinds:
            others[name] = nested_column(n_rows)
        else:
            others[name] = _as_text(values, kinds)
        if hints.keeps(name):
            kept[name] = (
                others[name] if list in kinds or dict in kinds else _as_given(values, kinds)
            )
    matrix = np.empty((n_rows, len(numbers)))
    if n_rows < 100:
        matrix.T[:] = list(numbers.values()) or [0]
    else:
        for at, values in enumerate(numbers.values()):
            matrix[:, at] = values
    positions = dict(zip(numbers, range(len(numbers)), strict=True))
    return Table(list(names.values()), matrix, positions, others, kept=kept)


def _has_long(values: Sequence[Any]) -> bool:
    """As a float, a long identifier would lose its last digits."""
    return max(map(abs, filter(None, values)), default=0) > 2**53


def _as_text(values: Sequence[object], kinds: set[type]) -> pa.ChunkedArray:
    spelled = values if kinds <= {str, NoneType} else list(map(_spelled, values))
    return pa.chunked_array([pa.array(spelled, pa.large_string())])


def _as_given(values: Sequence[object], kinds: set[type]) -> pa.ChunkedArray:
    """In their own type if they have just one."""
    with suppress(pa.ArrowException, OverflowError):
        if kinds <= _NUMERIC or len(kinds - {NoneType}) == 1:
            return pa.chunked_array([pa.array(values)])
    return pa.chunked_array(
        [pa.array([each if each is None else _written(each) for each in values], pa.large_string())]
    )


def _written(value: object) -> str:
    """A workbook holds whole numbers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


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
