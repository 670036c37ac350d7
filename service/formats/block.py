"""Telling the rows of data under a header from the notes among them, in text files and sheets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import takewhile

from service.columns.cells import USUALLY_MISSING
from service.columns.units import is_known
from service.table import folded

# A note marks itself as a comment or a footnote, or opens with a label such as "Source:".
NOTE_MARK = r"^\s*(?:#(?:[^NDVR]|$)|\*|//|[^0-9:]{2,30}: )"
# Any other lone text is a note if it has this many words, by how many signs there are that it is.
_WORDS_NEEDED = (1000, 4, 2, 1)
_TWO_WORDS = re.compile(r"[^\W\d]{2,}\W+[^\W\d]{2,}")

Row = Sequence[object]


class Line(Enum):
    DATA = 1
    # Every field is there and empty, which can be a row of gaps.
    EMPTY = 2
    BLANK = 3
    NOTE = 4
    RAGGED = 5


class Block:
    """`names` has an entry for each field, and `sample` holds the first rows under the header."""

    def __init__(self, names: Sequence[str], sample: Sequence[Row]) -> None:
        self._names, self._sample = [name.strip() for name in names], sample
        # Notes start in the first column that is in use.
        used = (
            at
            for at, name in enumerate(self._names)
            if name or any(_text(row[at]) for row in sample)
        )
        self.lead = next(used, 0)
        self._leads_with_values = self._holds_values(self.lead)

    def classify(self, rows: Iterable[Row]) -> Iterator[Line]:
        """Each row, in order."""
        width, is_apart = len(self._names), False
        for row in rows:
            if len(row) == width and _is_value(row[self.lead]):
                kind = Line.DATA
            elif not (filled := [at for at, cell in enumerate(row) if _text(cell)]):
                kind = Line.EMPTY if len(row) >= width or width == 1 else Line.BLANK
            elif self._is_note(row, filled, is_apart):
                kind = Line.NOTE
            else:
                kind = Line.DATA if len(row) == width else Line.RAGGED
            is_apart = kind is not Line.DATA
            yield kind

    def has_units_row(self) -> bool:
        """Whether the first row says kg and cm where the others have numbers."""
        if len(self._sample) < 2:
            return False
        first, words = self._sample[0], []
        for at, cell in enumerate(first):
            text = _text(cell)
            if _is_value(cell):
                return False
            if text.strip("()[]").lower() in USUALLY_MISSING:
                continue
            if self._holds_values(at, skip=1):
                words.append(text)
            elif any(_text(row[at]) == text for row in self._sample[1:]):
                return False  # A level, as in the rows of data.
        are_few = len(self._names) > 1 and any(word[0] in "([" or is_known(word) for word in words)
        return are_few or sum(not re.match(r"\D+\d", word) for word in words) > 1

    def units(self) -> dict[str, str]:
        """What a row of units says, by folded name. Under %, a bare number stays as written."""
        units = (_text(cell).strip("()[]") for cell in self._sample[0])
        pairs = zip(self._names, units, strict=True)
        return {folded(name): unit for name, unit in pairs if is_known(unit) and unit != "%"}

    def _is_note(self, row: Row, filled: list[int], is_apart: bool) -> bool:
        text, is_ragged = _text(row[filled[0]]), len(row) != len(self._names)
        if len(row) > 1 and [_text(cell).lstrip("\ufeff") for cell in row] == self._names:
            return True  # The header again, where files were joined.
        if filled[0] > self.lead or text.lower() in USUALLY_MISSING or _is_value(text):
            return False
        is_alone = is_ragged or len(filled) == 1 < len(row)
        if not (is_ragged or " " in text or (is_alone and not re.search(r"\d", text))):
            return False  # A label such as #2.
        if re.match(NOTE_MARK, text) and (
            self._leads_with_values or is_ragged or (is_alone and is_apart)
        ):
            return is_alone or is_apart or not any(_is_value(row[at]) for at in filled)
        signs = self._leads_with_values + is_ragged + is_apart
        has_value = any(_is_value(row[at]) for at in filled)
        return is_alone and not has_value and len(text.split()) >= _WORDS_NEEDED[signs]

    def _holds_values(self, at: int, skip: int = 0) -> bool:
        cells = [
            row[at] for row in self._sample[skip:] if _text(row[at]).lower() not in USUALLY_MISSING
        ]
        # 1 Main St only starts like a number.
        values = [cell for cell in cells if _is_value(cell) and not _TWO_WORDS.search(_text(cell))]
        return 2 * len(values) > len(cells)


def data_rows(kinds: Sequence[Line], empty_rows: bool) -> tuple[list[int], list[int]]:
    """The positions of the table's rows; and of the empty ones after them, if those count."""
    wanted = (Line.DATA, Line.EMPTY) if empty_rows else (Line.DATA,)
    rows = [at for at, kind in enumerate(kinds) if kind in wanted]
    end = len(rows)
    while end and kinds[rows[end - 1]] is Line.EMPTY:
        end -= 1
    return rows[:end], rows[end:]


def count_unnamed(names: Sequence[str], sample: Sequence[Row]) -> int:
    """The columns with no name that are left out, though they repeat words and so label no rows."""
    count = 0
    for at in takewhile(lambda at: not names[at].strip(), range(len(names))):
        words = [_text(row[at]) for row in sample if _text(row[at]) and not _is_value(row[at])]
        count += len(set(words)) <= len(words) / 2 > 0
    return count


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _is_value(cell: object) -> bool:
    """Whether it is, or starts like, a number or a date."""
    if isinstance(cell, str):
        return cell.lstrip(" +-−(.,$€£¥₹<>")[:1].isdigit()
    return cell is not None
