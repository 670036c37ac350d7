"""Columns that enter the linear predictor with no coefficient to learn."""

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.values import Columns, Values
from service.errors import THIS_ROW, InvalidError, shown


class Offset(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A number column, added as it is; or for an exposure, as its log."""

    column: int
    is_exposure: bool

    def of(self, values: Values, rows: Ints) -> Floats:
        cells: Floats = values.matrix[rows, values.columns[self.column]]
        return np.log(cells) if self.is_exposure else cells

    def check_domain(self, values: Values, columns: Columns, rows: Ints, first_row: int) -> None:
        cells = values.matrix[rows, values.columns[self.column]]
        is_bad = ~(cells > 0) if self.is_exposure else np.isnan(cells)
        if not is_bad.any():
            return
        at, name = int(rows[is_bad].argmin()), columns.numbers[self.column]
        row, role = first_row + int(rows[is_bad][at]), "exposure" if self.is_exposure else "offset"
        start = f"In {THIS_ROW} the {role} {shown(name)} is"
        if np.isnan(cells[is_bad][at]):
            detail = f"{start} missing. Fill it in, or remove the row."
            raise InvalidError("missing_value", detail, row=row, column=name)
        detail = f"{start} not above zero. Correct it, or remove the row."
        raise InvalidError("not_positive", detail, row=row, column=name)
