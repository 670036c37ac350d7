"""Reading what happened in new rows as the model's training read it: targets and weights."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from service.arrays import Floats, Mask
from service.columns.cells import USUALLY_MISSING, Cells
from service.columns.conventions import Conventions
from service.columns.values import Columns
from service.errors import THIS_ROW, InvalidError, listed, shown
from service.model.model import Model
from service.model.spellings import Speller, role_reading
from service.regression.data.role_columns import RoleColumns
from service.regression.spec import FitSpec
from service.solver.families import GAUSSIAN, Gaussian
from service.table import Table


class OutcomeReader:
    def __init__(self, model: Model, target: str, weight_column: str | None) -> None:
        """The columns are named as the new table spells them."""
        self._labels, self._target = model.labels, target
        self._missing_words = frozenset(model.missing_words)
        readings = {} if model.labels else {target: role_reading(model, model.target)}
        if weight_column is not None:
            readings[weight_column] = role_reading(model, model.weight_column or "")
        self._names = list(readings)
        self._speller = Speller(Columns(self._names, readings, self._missing_words), readings)
        # A log target is judged by squared error, which any number has.
        family = GAUSSIAN if isinstance(model.loss, Gaussian) else model.loss
        self._roles = RoleColumns(FitSpec(target, weight_column=weight_column), None, {}, family)

    def read(
        self, table: Table, given: Conventions, batches: Callable[[], Iterable[Table]]
    ) -> tuple[Floats, Floats, Mask]:
        """The targets, the weights, and which rows have both."""
        columns = {self._target: self._outcomes(table)} if self._labels else {}
        if self._names:
            values = self._speller.read(table, given, batches)
            columns |= dict(zip(self._names, values.matrix.take(values.columns, 1).T, strict=True))
        numbers = Table.of_matrix(list(columns), np.column_stack(list(columns.values())))
        return self._roles.targets_and_weights(replace(numbers, first_row=table.first_row))

    def _outcomes(self, table: Table) -> Floats:
        labels, cells = self._labels, Cells.of(table, self._target)
        assert labels is not None
        outcomes = labels.of_cells(cells)
        is_gap = cells.among(USUALLY_MISSING | self._missing_words)[cells.inverse]
        if (is_other := np.isnan(outcomes) & ~is_gap).any():
            row = int(is_other.argmax())
            cell = cells.values[int(cells.inverse[row])].as_py()
            raise InvalidError(
                "third_label",
                f"The model knows the labels {listed([labels.positive, labels.negative])}, but "
                f"{THIS_ROW} has {shown(cell, 24)}. Correct the cell, or leave it empty.",
                row=table.first_row + row,
                column=self._target,
            )
        return outcomes
