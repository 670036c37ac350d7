"""How a new table's text is read: as in training, wherever training shows how."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from service.columns.conventions import Conventions, Proven, mark_at_prediction, order_of
from service.columns.counts import CellCounts, Counts, count_cells
from service.columns.kinds import Kind
from service.columns.reading import Reading
from service.columns.units import unit_key
from service.errors import AmbiguousError, InvalidError, shown
from service.model.model import Model
from service.origin import Spelling
from service.runtime.caching import cached_property
from service.table import Table, folded

_UNREAD = Reading("identifier")


class Speller:
    def __init__(self, model: Model) -> None:
        self._model, self._columns = model, model.columns

    def readings(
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
        return readings | dict.fromkeys(self._never_filled, _UNREAD)

    def _reading(
        self, name: str, counts: CellCounts, proven: Proven, given: Conventions
    ) -> Reading:
        trained = self._spelled[name]
        if trained.kind == "date":
            order = given.date_order or trained.date_order or order_of(name, counts, proven)
            return replace(trained, date_order=order)
        mark = mark_at_prediction(name, counts, proven, given.decimal, trained.decimal)
        return replace(trained, decimal=mark)

    @cached_property
    def _spelled(self) -> dict[str, Reading]:
        """The readings of the number and date columns, widened by what their ranges allow."""
        model, found = self._model, {}
        for name, low, high in zip(
            self._columns.numbers, model.low.tolist(), model.high.tolist(), strict=True
        ):
            reading = self._columns.reading(name)
            if reading.kind == "number" and reading.unit is None and -1 <= low <= high <= 1:
                # A spreadsheet hands over its percentages as fractions, and its booleans as 0 and
                # 1.
                kind: Kind = "boolean" if (low, high) == (0, 1) else "number"
                reading = replace(reading, kind=kind, maybe_percent=True)
            if name not in self._never_filled:
                found[name] = reading
        return found

    @cached_property
    def _never_filled(self) -> set[str]:
        """Training had only gaps here, so there is no type for new cells to break."""
        model, encoder = self._model, self._model.encoder
        empty = encoder.gaps[model.mean[encoder.gap_terms] == 1]
        return {self._columns.numbers[at] for at in empty}
