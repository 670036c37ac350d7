"""What reading a file learns beside its cells. A dataset stores both structs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np

from service.arrays import Ints
from service.errors import RidgelineError, shown

_LISTED_LINES = 20


class Spelling(msgspec.Struct, omit_defaults=True):
    """How the text was written, for the columns that a reader has already turned into numbers."""

    # The decimal mark that the file's delimiter suggests.
    decimal_hint: str | None = None
    # By column: the decimal mark that it shows, the first row with a cell like 1.234, which could
    # also be a thousand and more, and the words that stood for gaps.
    marks: dict[str, str] = {}
    twofold: dict[str, int] = {}
    gap_words: dict[str, list[str]] = {}

    def joined(self, later: "Spelling") -> "Spelling":
        words = {
            name: sorted({*self.gap_words.get(name, ()), *more})
            for name, more in later.gap_words.items()
        }
        marks, twofold = later.marks | self.marks, later.twofold | self.twofold
        return Spelling(self.decimal_hint, marks, twofold, self.gap_words | words)

    def renamed(self, names: Mapping[str, str]) -> "Spelling":
        marks = {names[name]: mark for name, mark in self.marks.items() if name in names}
        twofold = {names[name]: row for name, row in self.twofold.items() if name in names}
        return Spelling(self.decimal_hint, marks, twofold)


class Origin(msgspec.Struct, omit_defaults=True):
    """Where the rows lay, and what was left out."""

    # Pairs (row, line) as int64: from that row on, lines count up by one. Line 0 is unknown.
    line_runs: bytes = b""
    # The first lines of notes, and how many there were.
    note_lines: list[int] = []
    n_notes: int = 0
    # Rows with no value at all. They are kept for prediction, and are not worth a finding.
    n_empty_rows: int = 0
    sheet: str | None = None
    other_sheets: list[str] = []
    n_unnamed_columns: int = 0
    # What a skipped row of units said, by the column's folded name.
    units: dict[str, str] = {}
    skipped_files: list[str] = []

    @classmethod
    def of(
        cls, lines: Ints, notes: Sequence[int], n_empty_rows: int, first_row: int = 0
    ) -> "Origin":
        starts = np.flatnonzero(np.diff(lines, prepend=-1) != 1)
        runs = np.column_stack([first_row + starts, lines[starts]]).astype("<i8").tobytes()
        return cls(runs, list(notes[:_LISTED_LINES]), len(notes), n_empty_rows)

    def after(self, earlier: "Origin | None") -> "Origin":
        """Joined to that of the batches before. Those of one table or dataset share theirs."""
        if earlier is None or earlier is self:
            return self
        return msgspec.structs.replace(
            earlier,
            line_runs=earlier.line_runs + self.line_runs,
            note_lines=(earlier.note_lines + self.note_lines)[:_LISTED_LINES],
            n_notes=earlier.n_notes + self.n_notes,
            n_empty_rows=earlier.n_empty_rows + self.n_empty_rows,
        )

    def shortened(self, n_runs: int) -> "Origin":
        """With the lines of later rows forgotten."""
        runs = self.line_runs
        if len(runs) <= 16 * n_runs:
            return self
        return msgspec.structs.replace(self, line_runs=runs[: 16 * n_runs + 8] + bytes(8))

    def place(self, error: RidgelineError) -> None:
        """Have a refusal name its row as the user's editor does."""
        if error.row is not None and error.line is None and (line := self._line(error.row)):
            error.line = line
            error.place = (
                f"line {line}" if self.sheet is None else f"row {line} of sheet {shown(self.sheet)}"
            )

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        try:
            yield
        except RidgelineError as error:
            self.place(error)
            raise

    def _line(self, row: int) -> int:
        rows, lines = np.frombuffer(self.line_runs, "<i8").reshape(-1, 2).T
        at = int(np.searchsorted(rows, row, "right")) - 1
        return int(lines[at] + row - rows[at]) if at >= 0 and lines[at] else 0
