"""Refusing a row that sums the others: a total at either end, or subtotals between groups of rows.

A row is a total if chance cannot explain how closely it matches those sums. That depends on how
many digits agree, in how many columns, and on whether the row is labelled as one.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice
from math import gcd

import numpy as np
import pyarrow as pa

from service.arrays import Floats, Ints
from service.errors import THIS_ROW, InvalidError
from service.regression.data.batch import ReadBatch, column_totals
from service.runtime.kernels import BOOL, FLOAT, INT, MATRIX, VECTOR, kernel

# A total can stand this far in from an end, behind an average or a row with no target.
_END_ROWS = 4
_NEIGHBOURS, _COLUMNS = 32, 8
_BY_CHANCE, _LABELLED = 1e-4, 1e-4
# Subtotals are sought from the top down, this far.
_SCANNED_ROWS = 20_000
_LABEL = re.compile(
    r"(?i)\b(?:(?:sub)?tota(?:l|le|ls|lt|al)|sum|summe|summa|somme|gesamt|insgesamt|overall"
    r"|i alt|razem|итого|всего)\b|合計|合计|总计|小計|小计"
)


_AVERAGE = re.compile(r"(?i)^\W*(?:averages?|avg|means?|mittelwert|moyenne|promedio|平均)\W*$")


def refuse_totals(
    head: Sequence[ReadBatch],
    tail: Sequence[ReadBatch],
    n_rows: int,
    column_sums: Callable[[Ints], Floats],
) -> None:
    """Given the first and the last batches, and a pass that sums some columns over all rows."""
    if n_rows < 3:
        return
    _refuse_labelled_end(tail[-1], n_rows, column_sums)
    if n_rows < 4:
        return
    for leads in (False, True):
        _refuse_subtotals(head[0], leads)
    size = _END_ROWS + _NEIGHBOURS
    for batches, end, step in ((head, slice(size), 1), (tail, slice(-size, None), -1)):
        inwards = np.concatenate([each.numbers(end)[::step] for each in batches][::step])[:size]
        for at, columns in _outstanding(inwards, n_rows):
            row = at if step == 1 else n_rows - 1 - at
            batch = [each for each in batches if each.table.first_row <= row][-1]
            rows, count = inwards.take(columns, 1), n_rows - at - 1
            sums = column_sums(columns) - column_totals(rows[: at + 1])
            chance = _chance(rows[at], sums, rows[at + 1 :], count)
            # The next row may be an average.
            if count > 3 and (abs(rows[at + 1] * count - sums) <= 1e-8 + 0.01 * abs(sums)).any():
                chance = min(
                    chance,
                    _chance(rows[at], sums - np.nan_to_num(rows[at + 1]), rows[at + 2 :], count),
                )
            _refuse(
                chance * _label_factor(batch, row - batch.table.first_row, chance),
                row,
                "sums of the others",
            )


def _refuse_labelled_end(
    batch: ReadBatch, n_rows: int, column_sums: Callable[[Ints], Floats]
) -> None:
    """A last row that calls itself an average or a total, and is. It need not stand out."""
    last = batch.table.n_rows - 1
    for label, count, summed in ((_AVERAGE, n_rows - 1, "averages"), (_LABEL, 1, "sums")):
        if _is_labelled(batch, last, label) and not _is_labelled(batch, max(last - 1, 0), label):
            row = batch.numbers(slice(last, None))[0]
            columns = np.flatnonzero(np.abs(row) > 0)
            row, others = row[columns], (column_sums(columns) - row[columns]) / count
            if (
                len(columns)
                and (np.abs(row - others) <= 0.51 * _resolution(row) + 1e-9 * np.abs(row)).all()
            ):
                _refuse(0.0, n_rows - 1, f"{summed} of the others")


def _outstanding(inwards: Floats, n_rows: int) -> Iterator[tuple[int, Ints]]:
    """The end rows that are larger than their neighbours, with the columns in which they are."""
    ratios = _size_ratios(inwards, min(_END_ROWS, n_rows - 3))
    # The longer the table, the more a total stands out.
    for at, count in enumerate((ratios > 1.1 + min(n_rows, 1000) / 500).sum(axis=1).tolist()):
        if count:
            yield at, np.sort((-ratios[at]).argsort()[: min(_COLUMNS, count)])


def _refuse_subtotals(batch: ReadBatch, leads: bool) -> None:
    """Two groups in a row, each with its sum after it, or if `leads` before it."""
    y = batch.y[:_SCANNED_ROWS]
    step, shortest = _resolution(y[:_NEIGHBOURS]), 2
    # A first match may be luck. So may two, given how many places are tried.
    for _ in range(3):
        if not (end := _group_end(y, 0, shortest, leads, step)):
            return
        shortest, chance = end, 1.0
        if second := _group_end(y, end, 2, leads, step):
            for start, stop in ((0, end), (end, second)):
                rows = batch.numbers(slice(start, stop))[:: 1 if leads else -1]
                own = _chance(rows[0], np.nansum(rows[1:], axis=0), rows[1:], len(rows) - 1)
                chance *= own * _label_factor(batch, start if leads else stop - 1, own) ** 0.5
            _refuse(
                chance * 300,
                0 if leads else end - 1,
                f"sums of the rows {'below' if leads else 'above'} it",
            )


def _chance(row: Floats, sums: Floats, inwards: Floats, count: int) -> float:
    """Roughly how likely a row of data is to match the `sums` of `count` rows this well."""
    chance, tried = 1.0, max(1, len(row) / 3)
    near = np.flatnonzero(
        np.abs(row - sums) < np.minimum(0.05 * np.abs(row), count + 1e-9 * np.abs(row))
    )
    for at in near[:_COLUMNS].tolist():
        others = inwards[:_NEIGHBOURS, at]
        others, size, miss = others[np.abs(others) > 0], abs(row[at]), abs(row[at] - sums[at])
        values = np.append(others, row[at])
        step = _resolution(values)
        rounding = 0.6 * max(
            step * count**0.5, _resolution(row[at : at + 1]) * (miss < 1e-3 * size)
        )
        # In 0, 1, 2, 3 the last number is the sum of those before it. In 1, 2, 4, 8, every one
        # nearly is.
        if (
            len(others) < min(count, 3)
            or miss > rounding + 1e-9 * size
            or abs(2 * others[0] - row[at]) < 1e-3 * size
        ):
            continue
        grain = step * reduce(gcd, map(round, (values / step).tolist())) if step else 1e-9 * size
        chance *= min(1, tried * (2 * miss + grain) / size * (np.abs(others).max() / size) ** 2)
    return chance


def _label_factor(batch: ReadBatch, row: int, chance: float) -> float:
    return _LABELLED if chance < 1 and _is_labelled(batch, row, _LABEL) else 1.0


def _is_labelled(batch: ReadBatch, row: int, label: re.Pattern[str]) -> bool:
    columns = islice(batch.table.others.values(), 20)
    cells = (column[row].as_py() for column in columns if not pa.types.is_temporal(column.type))
    return any(label.search(cell) for cell in cells if isinstance(cell, str) and len(cell) < 100)


def _refuse(chance: float, row: int, summed: str) -> None:
    if chance < _BY_CHANCE:
        raise InvalidError(
            "totals_row",
            f"The numbers in {THIS_ROW} are the {summed}. Delete that row, and any other "
            "totals and averages.",
            row=row,
        )


@kernel(VECTOR)
def _resolution(values: Floats) -> float:
    """The last decimal place that these numbers use, or 0 if they were not rounded."""
    for places in range(7):
        scaled = values * 10.0**places
        if (
            not (np.abs(scaled - np.rint(scaled)) > 1e-6 * np.minimum(np.abs(scaled), 1)).any()
            and not (np.abs(scaled) > 1e15).any()
        ):
            return float(10.0**-places)
    return 0.0


@kernel(MATRIX, INT)
def _size_ratios(inwards: Floats, count: int) -> Floats:
    """For each of the first rows, its size in each column over the largest of the later rows'."""
    ratios, largest = np.zeros((count, inwards.shape[1])), np.zeros(inwards.shape[1])
    for i in range(len(inwards) - 1, -1, -1):
        for j in range(inwards.shape[1]):
            size = abs(inwards[i, j])
            if i < count and size > largest[j] > 0:
                ratios[i, j] = size / largest[j]
            largest[j] = size if size > largest[j] else largest[j]
    return ratios


@kernel(VECTOR, INT, INT, BOOL, FLOAT)
def _group_end(y: Floats, start: int, shortest: int, leads: bool, step: float) -> int:
    """The end of the first group from `start` with `shortest` rows or more and a sum; or 0."""
    total, count = 0.0, 0
    for i in range(start + leads, len(y) - 1 + leads):
        total, count = total + (y[i] if y[i] == y[i] else 0.0), count + 1
        claimed = y[start] if leads else y[i + 1]
        slack = min(0.6 * step * np.sqrt(count), 0.01 * abs(claimed)) + 1e-9 * abs(claimed)
        if count >= shortest and abs(claimed - total) < slack:
            return i + 2 - leads
    return 0
