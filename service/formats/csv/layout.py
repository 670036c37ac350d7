"""How a delimited text file is laid out, from its first lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from service.errors import UnreadableError
from service.formats.block import NOTE_MARK, Block
from service.formats.csv.text import Text
from service.formats.header import find_header, is_numeral
from service.formats.hints import Hints
from service.limits import check_shape
from service.table import all_folded

LONGEST_LINE = 32 << 20
csv.field_size_limit(LONGEST_LINE)

_DELIMITERS = "\t;,|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 20_000


@dataclass
class Layout:
    delimiter: str
    # One for each field of a row; empty for a row label or a trailing delimiter.
    names: list[str]
    # The line on which the header starts, and all lines up to the first row.
    header_line: int
    heading: list[str]
    note_lines: list[int]
    sample: list[list[str]]
    sample_text: str
    units: dict[str, str]

    @classmethod
    def of(cls, text: Text, hints: Hints) -> "Layout":
        with text.characters() as file:
            lines = list(_first_lines(file))
        whole = "".join(lines)
        if "\0" in whole:
            raise UnreadableError(
                "unreadable_file", "The file is not text. Check its Content-Type."
            )
        # A file of one column has no delimiter: it reads as semicolons if its cells hold commas.
        candidates = [mark for mark in _DELIMITERS if mark in whole or mark == ","]
        candidates += [";"] * (candidates == [","] and "," in whole and lines[0].count(",") == 0)
        check_shape(
            0, max((line.count(mark) for line in lines[:20] for mark in candidates), default=0)
        )
        layouts = (cls._with(mark, lines, whole, hints) for mark in candidates)
        return max(layouts, key=lambda layout: layout._plausibility(hints))

    @classmethod
    def _with(cls, delimiter: str, lines: list[str], whole: str, hints: Hints) -> "Layout":
        unmarked = [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]
        rows, starts = split_rows(unmarked, delimiter, 1)
        at = find_header(rows, hints.expected)
        below = [index for index in range(at + 1, len(rows)) if not _is_blank(rows[index])]
        quoted = bool(below) and lines[starts[below[0]] - 1].startswith('"')
        names = _aligned(rows[at], [rows[index] for index in below], quoted)
        below = [index for index in below if len(rows[index]) == len(names)]
        # Excel's own "sep=;" is no note of the author's.
        notes = [
            index
            for index in range(at)
            if not (_is_blank(rows[index]) or rows[index][0][:4] == "sep=")
        ]
        last, units, block = at, {}, Block(names, [rows[index] for index in below])
        if below[:1] == [at + 1] and block.has_units_row():
            notes.append(last := below.pop(0))
            units = block.units()
        heading, sample = lines[: starts[last + 1] - 1], [rows[index] for index in below]
        note_lines = [starts[index] for index in notes]
        return cls(delimiter, names, starts[at], heading, note_lines, sample, whole, units)

    @property
    def decimal_hint(self) -> str | None:
        """Semicolons between fields suggest decimal commas, and commas suggest points."""
        return {",": ".", ";": ","}.get(self.delimiter) if len(self.names) > 1 else None

    def _plausibility(self, hints: Hints) -> tuple[int, ...]:
        """Prefer the delimiter that shows the expected names, then the one that fits most rows."""
        named = list(filter(None, map(str.strip, self.names)))
        found = len(set(all_folded(hints.expected)).intersection(all_folded(named)))
        is_table = len(named) > 1
        return found, len(self.sample) * is_table, is_table, len(self.sample), -len(self.heading)


def split_rows(
    lines: Iterable[str], delimiter: str, first_line: int
) -> tuple[list[list[str]], list[int]]:
    """The rows; and the line on which each starts, with that after the last."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [first_line]
    for row in reader:
        rows.append(row)
        starts.append(first_line + reader.line_num)
    return rows, starts


def _is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def _aligned(header: list[str], rows: list[list[str]], quoted: bool) -> list[str]:
    """The header at the width of the rows, where they differ in a way that has one meaning."""
    rows = [row for row in rows if len(row) > 1 and not re.match(NOTE_MARK, row[0])]
    widths = set(map(len, rows))
    if len(header) in widths or len(widths) != 1:
        return header
    (width,) = widths
    shorter = min(width, len(header))
    if _is_blank(header[shorter:]) and all(_is_blank(row[shorter:]) for row in rows):
        return (header + [""] * width)[:width]
    # R writes row names under a header that is one field short. They differ, and are more than
    # digits or else a count, which tells them from a stray delimiter in every row.
    labels = [row[0].strip() for row in rows]
    is_count = (
        len(header) > 1 and len(rows) > 4 and labels == [str(n + 1) for n in range(len(rows))]
    )
    is_label = quoted or is_count or not any(map(is_numeral, labels))
    if width == len(header) + 1 and len(set(labels)) == len(rows) > 1 and is_label:
        return ["", *header]
    return header


def _first_lines(file: io.TextIOWrapper) -> Iterator[str]:
    size = 0
    for count in range(_SAMPLE_LINES):
        line = file.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise UnreadableError(
                "unreadable_file", f"Line {count + 1} is longer than 32 MB.", line=count + 1
            )
        if not line:
            return
        yield line
        size += len(line)
        if size > _SAMPLE_CHARACTERS and count >= 7:
            return
