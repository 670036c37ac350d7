"""A first look at a file: its first rows, and how each column would be read."""

from dataclasses import dataclass, field

import numpy as np

from service.columns.cells import Cells
from service.columns.conventions import Conventions
from service.columns.labels import label_key
from service.columns.levels import MISSING
from service.columns.reading import NUMBER, Reading, decide_readings
from service.errors import RidgelineError
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.table import Table

_ROWS = 5
# A form with more controls than this helps nobody.
SHOWN_COLUMNS = 1_000
_TRIES = 10


@dataclass
class Preview:
    n_rows: int = 0
    names: list[str] = field(default_factory=list)
    sheet: str | None = None
    rows: list[tuple[str, ...]] = field(default_factory=list)
    # A column that is not here cannot be read yet, and `error` says why for the first of them.
    readings: dict[str, Reading] = field(default_factory=dict)
    error: RidgelineError | None = None
    targets: list[str] = field(default_factory=list)


def preview(payload: Payload, hints: Hints, conventions: Conventions) -> Preview:
    table = payload.table(hints)
    found = Preview(table.n_rows, list(table.names), table.origin.sheet)
    head = next(table.batches(_ROWS))
    found.rows = list(
        zip(*(_texts(head, name) for name in found.names[:SHOWN_COLUMNS]), strict=True)
    )
    names = found.names if table.n_rows else []
    for _ in range(_TRIES):
        try:
            readings = decide_readings(table, names, (), conventions).of if names else {}
        except RidgelineError as error:
            if error.column not in names:
                raise
            table.origin.place(error)
            found.error = found.error or error
            names = [name for name in names if name != error.column]
        else:
            found.readings = {name: readings.get(name, NUMBER) for name in names}
            break
    found.targets = [
        name for name in found.names if _can_be_predicted(table, name, found.readings.get(name))
    ]
    return found


def _texts(head: Table, name: str) -> list[str]:
    try:
        cells = Cells.of(head, name)
    except RidgelineError:  # Lists or objects.
        return ["…"] * head.n_rows
    return [
        text.removesuffix(" 00:00:00.000000")
        for text in cells.values.take(cells.inverse).to_pylist()
    ]


def _can_be_predicted(table: Table, name: str, reading: Reading | None) -> bool:
    """Numbers that vary, or two labels."""
    if reading is None:
        return False
    if reading.kind == "category":
        return len({label_key(level) for level in reading.levels[:20] if level != MISSING}) == 2
    if reading.kind == "number" and name in table.number_names:
        numbers = table.numbers[:, table.number_names[name]]
        return bool(np.fmin.reduce(numbers) < np.fmax.reduce(numbers))
    return reading.kind in ("number", "boolean")
