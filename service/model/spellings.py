"""How a new table's text is read: as in training, wherever training shows how."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from service.columns.conventions import Conventions, Proven, mark_at_prediction, order_of
from service.columns.counts import CellCounts, Counts, count_cells
from service.columns.kinds import Kind
from service.columns.reading import NUMBER, Reading
from service.columns.units import unit_key
from service.columns.values import Columns, Values
from service.errors import AmbiguousError, InvalidError, shown
from service.model.model import Model
from service.origin import Spelling
from service.table import Table, folded

_UNREAD = Reading("identifier")


class Speller:
    def __init__(self, columns: Columns, spelled: dict[str, Reading]) -> None:
        """`spelled` has the readings of the number and date columns. Any other is all gaps."""
        self._columns, self._spelled = columns, spelled
        self._unread = {name: _UNREAD for name in columns.numbers if name not in spelled}

    def read(
        self, table: Table, given: Conventions, batches: Callable[[], Iterable[Table]] | None
    ) -> Values:
        """`batches` reads the whole table again, if this is one batch of it."""
        table = table.renamed(self._columns.names)
        return self._columns.read(table, self._readings(table, given, batches or (lambda: [table])))

    def _readings(
        self, table: Table, given: Conventions, batches: Callable[[], Iterable[Table]]
    ) -> dict[str, Reading]:
        """For this batch's text columns. The other batches are asked only what it leaves open."""
        if table.origin.units:
            self._check_units(table.origin.units)
        if not table.others and not table.spelling.twofold:
            return {}
        try:
            return self._settled([table], given)
        except AmbiguousError:
            return self._settled(batches(), given)

    def _check_units(self, units: dict[str, str]) -> None:
        for name, reading in self._spelled.items():
            unit = units.get(folded(name))
            if unit and reading.unit and unit_key(unit) != unit_key(reading.unit):
                raise InvalidError(
                    "wrong_unit",
                    f"Column {shown(name)} holds numbers in {shown(reading.unit)}, but the row of "
                    f"units says {shown(unit)}. Convert the numbers.",
                    column=name,
                )

    def _settled(self, tables: Iterable[Table], given: Conventions) -> dict[str, Reading]:
        columns, counts, spelling = self._columns, Counts(), Spelling()
        for table in tables:
            table = table.renamed(columns.names)
            spelling = table.spelling.joined(spelling)
            texts = [name for name in self._spelled if name in table.others]
            for name, own in count_cells(texts, columns.missing_words, (), table).items():
                counts[name] = counts[name].merged(own) if name in counts else own
        for name in spelling.twofold.keys() & self._spelled:
            if (
                spelling.marks[name] != (given.decimal or self._spelled[name].decimal or ".")
                or name in counts
            ):
                own = CellCounts.of_spelling(spelling, name)
                counts[name] = counts[name].merged(own) if name in counts else own
        proven = Proven.of(counts.values(), spelling, self._spelled)
        readings = {name: self._reading(name, own, proven, given) for name, own in counts.items()}
        return readings | self._unread

    def _reading(
        self, name: str, counts: CellCounts, proven: Proven, given: Conventions
    ) -> Reading:
        trained = self._spelled[name]
        if trained.kind == "date":
            order = given.date_order or trained.date_order or order_of(name, counts, proven)
            return replace(trained, date_order=order)
        mark = mark_at_prediction(name, counts, proven, given.decimal, trained.decimal)
        return replace(trained, decimal=mark)


def feature_readings(model: Model) -> dict[str, Reading]:
    """Of the number and date columns, widened by what their ranges allow.

    A column that had only gaps in training has none, so there is no type for new cells to break.
    """
    columns, encoder, found = model.columns, model.encoder, {}
    empty = set(encoder.gaps[model.mean[encoder.gap_terms] == 1].tolist())
    for at, (low, high) in enumerate(zip(model.low.tolist(), model.high.tolist(), strict=True)):
        reading = columns.reading(columns.numbers[at])
        if at not in empty:
            found[columns.numbers[at]] = _widened(reading, low, high)
    return found


def role_reading(model: Model, name: str) -> Reading:
    """Of the target, or of the weights."""
    if model.role_readings is None:
        return Reading("boolean" if 0 <= model.baseline <= 1 else "number", maybe_percent=True)
    return model.role_readings.get(name, NUMBER)


def _widened(reading: Reading, low: float, high: float) -> Reading:
    """A spreadsheet hands over its percentages as fractions, and its booleans as 0 and 1."""
    if reading.kind != "number" or reading.unit is not None or not -1 <= low <= high <= 1:
        return reading
    kind: Kind = "boolean" if (low, high) == (0, 1) else "number"
    return replace(reading, kind=kind, maybe_percent=True)
