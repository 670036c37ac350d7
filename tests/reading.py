"""A file read and typed in process, as a fit would."""

from service.columns.conventions import Conventions
from service.columns.reading import decide_readings
from service.columns.values import Columns
from service.formats.files import read_file
from service.formats.hints import Hints


def read(file, kind="csv", target="y", **conventions):
    """By column, its type and its values: numbers, or the names of levels."""
    body = file.encode() if isinstance(file, str) else file
    table = read_file(body, kind, Hints(1 << 30, [target], empty_rows=False))
    readings = decide_readings(table, table.names, (), Conventions(**conventions))
    columns = Columns(table.names, readings.of)
    values = columns.read(table)
    found = dict(zip(columns.numbers, values.matrix[:, values.columns].T.tolist(), strict=True))
    for name, codes in zip(columns.categories, values.codes.T, strict=True):
        found[name] = [columns.reading(name).levels[code] for code in codes]
    return {name: (columns.reading(name).kind, found[name]) for name in table.names}


def read_cells(cells, delimiter="\t", **conventions):
    """One column of these cells."""
    rows = "".join(f'"{cell}"{delimiter}{at}\n' for at, cell in enumerate(cells))
    return read(f"x{delimiter}y\n{rows}", **conventions)["x"]
