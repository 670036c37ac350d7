"""How a delimited text file is laid out, from its first lines."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

from charset_normalizer import from_bytes

from service.errors import UnreadableError
from service.formats.header import find_header
from service.formats.hints import Hints
from service.limits import check_shape

Opener = Callable[[], BinaryIO]

LONGEST_LINE = 32 << 20
csv.field_size_limit(LONGEST_LINE)

_DELIMITERS = "\t;,|"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 20_000


@dataclass
class Layout:
    encoding: str
    delimiter: str
    # Lines up to and including the header.
    header_lines: int
    # One for each field of a row; empty for a row label or a trailing delimiter.
    names: list[str]
    sample: list[list[str]]
    sample_text: str

    @classmethod
    def of(cls, open_file: Opener, hints: Hints) -> "Layout":
        encoding = _encoding(open_file)
        with io.TextIOWrapper(open_file(), encoding, errors="replace", newline="") as file:
            lines = list(_first_lines(file))
        text = "".join(lines)
        if "\0" in text:
            raise UnreadableError(
                "unreadable_file", "The file is not text. Check its Content-Type."
            )
        # A file of one column has no delimiter: it reads as semicolons if its cells hold commas.
        candidates = [mark for mark in _DELIMITERS if mark in text or mark == ","]
        candidates += [";"] * (candidates == [","] and "," in text and lines[0].count(",") == 0)
        check_shape(
            0, max((line.count(mark) for line in lines[:20] for mark in candidates), default=0)
        )
        return max(
            (cls._with(mark, encoding, lines, text, hints) for mark in candidates),
            key=lambda layout: layout._plausibility(hints),
        )

    @classmethod
    def _with(
        cls, delimiter: str, encoding: str, lines: list[str], text: str, hints: Hints
    ) -> "Layout":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        numbered = [(row, reader.line_num) for row in reader]
        at = find_header([row for row, _ in numbered], hints.expected)
        header, header_lines = numbered[at]
        rows = [row for row, _ in numbered[at + 1 :] if not is_blank(row)]
        names = _aligned(header, rows, quoted=lines[-1].startswith('"'))
        return cls(
            encoding,
            delimiter,
            header_lines,
            names,
            [row for row in rows if len(row) == len(names)],
            text,
        )

    def _plausibility(self, hints: Hints) -> tuple[int, ...]:
        """Prefer the delimiter that shows the expected names, then the one that fits most rows."""
        named = [name.strip().casefold() for name in self.names if name.strip()]
        found = len({name.casefold() for name in hints.expected}.intersection(named))
        return (
            found,
            len(self.sample) * (len(named) > 1),
            len(named) > 1,
            len(self.sample),
            -self.header_lines,
        )

    def rows(self, open_file: Opener, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row under the header with the line that it starts on. Slow: for placing errors."""
        with io.TextIOWrapper(open_file(), self.encoding, errors="replace", newline="") as file:
            reader = csv.reader(
                islice(file, self.header_lines, None), delimiter=self.delimiter, strict=strict
            )
            line = self.header_lines + 1
            try:
                for row in reader:
                    yield line, row
                    line = self.header_lines + reader.line_num + 1
            except csv.Error:
                raise UnreadableError(
                    "unreadable_file",
                    f"A quote on line {line} is not closed where its cell ends.",
                    line=line,
                ) from None


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def _aligned(header: list[str], rows: list[list[str]], quoted: bool) -> list[str]:
    """The header at the width of the rows, where they differ in a way that has one meaning."""
    widths = Counter(map(len, rows))
    if not rows or len(header) in widths or len(widths) > 1:
        return header
    (width,) = widths
    shorter = min(width, len(header))
    if is_blank(header[shorter:]) and all(is_blank(row[shorter:]) for row in rows):
        return (header + [""] * width)[:width]
    # R writes row names under a header that is one field short. They differ, and are quoted,
    # words or a count, which tells them from a stray delimiter in every row.
    labels = [row[0].strip() for row in rows]
    is_count = (
        len(header) > 1 and len(rows) > 4 and labels == [str(n + 1) for n in range(len(rows))]
    )
    is_label = quoted or is_count or all(label[:1].isalpha() for label in labels)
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


def _encoding(open_file: Opener) -> str:
    """Judged on the first stretch that is more than plain ASCII, which all the encodings share."""
    with open_file() as file:
        stretches = iter(lambda: file.read(1 << 16), b"")
        telling = next((each for each in stretches if not each.isascii() or b"\0" in each), b"")
        # A stretch may end inside a character; it is finished with the bytes that follow.
        rest = file.read(4)
        telling += rest[: len(rest) - len(rest.lstrip(bytes(range(0x80, 0xC0))))] * (
            b"\0" not in telling
        )
    best = from_bytes(
        telling, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    return "utf-8-sig" if best is None or best.encoding == "utf_8" else best.encoding
