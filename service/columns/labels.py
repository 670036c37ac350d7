"""The two labels of a yes-or-no target."""

import msgspec
import numpy as np

from service.arrays import Floats
from service.columns.cells import Cells
from service.columns.levels import canonical, likeness


class Labels(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    positive: str
    negative: str

    def of_cells(self, cells: Cells) -> Floats:
        """1 for the positive label, 0 for the negative one, and NaN for anything else."""
        outcomes = {label_key(self.positive): 1.0, label_key(self.negative): 0.0}
        found = [outcomes.get(label_key(text), np.nan) for text in cells.values.to_pylist()]
        return np.array(found)[cells.inverse]

    def of_numbers(self, numbers: Floats) -> Floats:
        others = np.where(numbers == float(self.negative), 0.0, np.nan)
        return np.where(numbers == float(self.positive), 1.0, others)


def label_key(text: str) -> str | float:
    """The same for every spelling of a label: yes, Y, TRUE and 1 are one."""
    key = likeness(canonical(text))
    return 1.0 if key == "true" else 0.0 if key == "false" else key
