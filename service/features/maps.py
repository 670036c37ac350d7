"""Feature maps that replace one number column by a basis."""

from typing import Literal

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.cells import label_of
from service.columns.values import Columns, Values
from service.errors import THIS_ROW, InvalidError, shown

MapKind = Literal["gaussian", "spline", "cyclic", "log"]

# In spacings. Narrower bumps can fall between the rows, where standardizing blows them up.
BUMP_WIDTH = 2.0


class FeatureMap(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`size` counts bumps or knots, which are spread evenly over the training range."""

    kind: MapKind
    column: int
    size: int = 0
    period: float = 1.0
    low: float = 0.0
    high: float = 0.0

    @property
    def width(self) -> int:
        return {"gaussian": self.size, "spline": self.size + 1, "cyclic": 2, "log": 1}[self.kind]

    @property
    def floor(self) -> float:
        """These bases are of size one. A term that varies less, as sin(kπ) does, is not there."""
        return 0.0 if self.kind == "log" else 1e-9

    def names(self, column: str, has_twin: bool) -> list[str]:
        """A map that shares its column and its kind with another also shows its period or size."""
        if has_twin:
            column += f", {label_of(self.period) if self.kind == 'cyclic' else self.size}"
        if self.kind == "log":
            return [f"log({column})"]
        if self.kind == "cyclic":
            return [f"sin({column})", f"cos({column})"]
        stem = "bump" if self.kind == "gaussian" else "spline"
        return [f"{stem}{number}({column})" for number in range(1, self.width + 1)]

    def check_domain(self, values: Values, columns: Columns, rows: Ints, first_row: int) -> None:
        if self.kind != "log":
            return
        outside = rows[values.matrix[rows, values.columns[self.column]] <= 0]
        if len(outside):
            name, row = columns.numbers[self.column], first_row + int(outside.min())
            raise InvalidError(
                "not_positive",
                f"Column {shown(name)} has a `log` map, but {THIS_ROW} is not above zero.",
                row=row,
                column=name,
            )

    def apply(self, x: Floats) -> Floats:
        """One row for each term."""
        if self.kind == "log":
            return np.log(x)[None]
        if self.kind == "cyclic":
            angle = 2 * np.pi * (np.mod(x, self.period) / self.period)
            return np.stack([np.sin(angle), np.cos(angle)])
        span = self.high - self.low
        position = (x - self.low) / span if span > 0 else np.zeros_like(x)
        if self.kind == "spline":
            return _cubic_splines(position * (self.size - 1), self.size)
        steps = position * (self.size - 1) if self.size > 1 else 2 * position - 1
        distances = np.minimum(np.abs(steps - np.arange(self.size)[:, None]) / BUMP_WIDTH, 40)
        return np.asarray(np.exp(-0.5 * distances**2))


def _cubic_splines(position: Floats, knots: int) -> Floats:
    """Uniform cubic B-splines, straight beyond the ends.

    They sum to one, as the intercept does, so the first is left out.
    """
    inside = np.clip(position, 0, knots - 1)
    signed = inside - np.arange(knots + 1)[:, None]
    outer, inner = np.maximum(2 - np.abs(signed), 0), np.maximum(1 - np.abs(signed), 0)
    slope = -np.sign(signed) * (outer**2 - 4 * inner**2) / 2
    return np.asarray((outer**3 - 4 * inner**3) / 6 + slope * (position - inside))
