"""Reading the columns that are not features: target, weight, time, group and fold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from service.arrays import Floats, Ints, Mask
from service.columns.cells import Cells, label_of
from service.columns.labels import Labels
from service.columns.levels import canonical
from service.columns.reading import NUMBER, Reading
from service.columns.values import read_numbers
from service.errors import THIS_ROW, InvalidError, TooLargeError, listed, shown
from service.limits import MAX_GROUPS
from service.regression.spec import FitSpec, FoldSpec
from service.solver.families import GAUSSIAN, Family
from service.table import Table

_WEIGHT_RANGE = 1e18


@dataclass(frozen=True)
class RoleColumns:
    """Reads them from any batch of the table."""

    spec: FitSpec
    fold_spec: FoldSpec | None
    readings: Mapping[str, Reading]
    family: Family = GAUSSIAN
    # Of a binomial target.
    labels: Labels | None = None

    @property
    def names(self) -> list[str]:
        spec, fold = self.spec, self.fold_spec.fold_column if self.fold_spec else None
        roles = (spec.target, spec.weight_column, spec.time_column, spec.group_column, fold)
        return [name for name in (*roles, spec.truth_column) if name is not None]

    def numbers(self, table: Table, name: str) -> Floats:
        reading = self.readings.get(name, NUMBER)
        missing_words = self.spec.conventions.missing_words
        if reading.kind not in ("category", "identifier"):
            return read_numbers(table, name, reading, missing_words)
        try:  # Codes such as 007 are numbers all the same.
            return read_numbers(table, name, NUMBER, missing_words)
        except InvalidError as error:
            if error.code != "not_a_number":
                raise
            role = "target" if name == self.spec.target else "column"
            examples = f" ({listed(filter(None, reading.levels), 3)})" if reading.levels else ""
            raise InvalidError(
                "not_a_number",
                f"The {role} {shown(name)} must hold numbers, but from {THIS_ROW} it holds "
                f"text{examples}. Choose another column.",
                row=error.row,
                column=name,
            ) from None

    def targets_and_weights(self, table: Table) -> tuple[Floats, Floats, Mask]:
        """Also which rows are kept: those with a target and a weight above zero."""
        spec = self.spec
        y = self._targets(table)
        kept = y == y
        if spec.exclude_rows:
            kept &= ~np.isin(table.first_row + np.arange(len(y)), spec.exclude_rows)
        if spec.weight_column is not None:
            weights = self.numbers(table, spec.weight_column)
        elif spec.weights is not None:
            weights = spec.weights[table.first_row : table.first_row + table.n_rows]
        else:
            return y, np.ones(len(y)), self._within_domain(table, y, kept)
        usable = (weights == 0) | ((weights >= 1 / _WEIGHT_RANGE**2) & (weights <= _WEIGHT_RANGE))
        _refuse_any(
            kept & ~usable, table, spec.weight_column, "invalid_weight",
            "weight is missing, negative or extreme. A weight is 0, or from 1e-36 to 1e18",
        )  # fmt: skip
        return y, weights, self._within_domain(table, y, kept & (weights > 0))

    def _targets(self, table: Table) -> Floats:
        name = self.spec.target
        if self.labels is None:
            return self.numbers(table, name)
        if self.readings.get(name, NUMBER).kind == "number":
            return self.labels.of_numbers(self.numbers(table, name))
        return self.labels.of_cells(Cells.of(table, name))

    def _within_domain(self, table: Table, y: Floats, kept: Mask) -> Mask:
        family, name = self.family, self.spec.target
        if family.domain and (outside := kept & family.outside(y)).any():
            at = int(outside.argmax())
            kind = "a log target" if self.spec.target_transform else f"a {family.name} target"
            remedy = (
                "use `tweedie` or `poisson`, which allow zeros" if y[at] == 0 else "use `gaussian`"
            )
            raise InvalidError(
                "not_positive" if family.outside(np.zeros(1))[0] else "negative_target",
                f"In {THIS_ROW} the target {shown(name)} is {y[at]:g}, but {kind} must be "
                f"{family.domain}. Correct the cell, or {remedy}.",
                row=table.first_row + at,
                column=name,
            )
        return kept

    def times(self, table: Table, kept: Mask) -> Floats:
        name = self.spec.time_column
        assert name is not None
        times = self.numbers(table, name)
        _refuse_any(kept & np.isnan(times), table, name, "missing_value", "time is missing")
        return times[kept] + 0.0  # Adding zero turns −0 into 0.

    def groups(self, table: Table, kept: Mask) -> tuple[list[str], Ints]:
        """The distinct labels, and each kept row's position among them."""
        assert self.spec.group_column is not None
        return _labels(table, self.spec.group_column, kept, "group")

    def folds(self, table: Table, kept: Mask) -> tuple[list[str], Ints]:
        assert self.fold_spec is not None
        if self.fold_spec.fold_column is not None:
            return _labels(table, self.fold_spec.fold_column, kept, "fold")
        ids = (self.fold_spec.fold_ids or ())[table.first_row : table.first_row + table.n_rows]
        positions = {label: at for at, label in enumerate(dict.fromkeys(ids))}
        inverse = np.fromiter(map(positions.__getitem__, ids), np.int64, len(ids))
        return [str(label) for label in positions], inverse[kept]

    def cutoff(self) -> float:
        """`test_from`, read as a cell of the time column."""
        given, name = self.spec.test_from, self.spec.time_column or ""
        text = label_of(given) if isinstance(given, float) else str(given)
        cell = Table([name], np.empty((1, 0)), {}, {name: pa.chunked_array([[text]])})
        try:
            return float(self.times(cell, np.ones(1, dtype=bool))[0])
        except InvalidError:
            raise InvalidError(
                "invalid_option",
                f"`test_from` must be spelled as the values of {shown(name)} are, or for dates "
                "as 2024-12-31.",
                column=name,
            ) from None


def _labels(table: Table, name: str, kept: Mask, role: str) -> tuple[list[str], Ints]:
    cells = Cells.of(table, name)
    check_group_count(len(cells.values) - 1)
    missing = kept & cells.among([""])[cells.inverse]
    _refuse_any(missing, table, name, "missing_value", f"{role} is missing")
    return list(map(canonical, cells.values.to_pylist())), cells.inverse[kept].astype(np.int64)


def check_group_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise TooLargeError("too_many_groups", f"There are more than {MAX_GROUPS:,} groups.")


def _refuse_any(bad: Mask, table: Table, column: str | None, code: str, fault: str) -> None:
    if bad.any():
        row = table.first_row + int(bad.argmax())
        raise InvalidError(code, f"In {THIS_ROW} the {fault}.", row=row, column=column)
