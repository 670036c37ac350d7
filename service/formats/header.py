"""Finding the header among a file's first rows, and the columns that count."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from service.errors import InvalidError
from service.table import all_folded, check_names

# What pandas calls a row index that had no name.
_ROW_LABEL = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The position of the header. Titles and notes above it are narrower than the table."""
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    if not any(filled):
        raise InvalidError("empty_table", "The file is empty. It needs a header and rows.")
    widths = Counter(len(cells) for cells in filled if cells)
    usual = max(widths, key=lambda width: (widths[width], width))
    wanted = set(all_folded(expected)) if expected else set()
    hits = [len(wanted.intersection(all_folded(cells))) for cells in filled[:30] if wanted]
    named = [at for at, count in enumerate(hits) if count and count == max(hits)]
    # The header may leave the first cell empty, over the row labels.
    width = [
        len(cells) + bool(cells and not row[0].strip())
        for cells, row in zip(filled, rows, strict=True)
    ]
    wide = [at for at, cells in enumerate(filled) if width[at] > usual / 2]
    if named:
        return next((at for at in named if at in wide), named[0])
    worded = [at for at in wide if not any(map(is_numeral, filled[at]))]
    # Notes can be as wide as the table. Then the header is the row of words that follows an empty
    # row and is followed by numbers.
    fresh = [
        at
        for at in worded
        if 0 < at < 15 and not filled[at - 1] and at + 1 in wide and at + 1 not in worded
    ]
    # But not below rows of data, where it is a second table or the header again.
    fresh = [
        at
        for at in fresh
        if not any(is_numeral(filled[up][0]) or filled[up] == filled[at] for up in wide if up < at)
    ]
    opening = [at for count, at in enumerate(worded[:8]) if wide[count] == at]
    if usual == 1 and len(opening) == 2 < len(wide):
        return opening[1]
    return max(fresh[:1] + opening or wide[:1], key=lambda at: min(width[at], usual))


def is_numeral(cell: str) -> bool:
    return cell.lstrip("-+").replace(".", "").replace(",", "").isdigit()


def named_columns(names: Sequence[str]) -> dict[int, str]:
    """By position, without row labels and other unnamed columns."""
    kept = {
        at: name
        for at, name in enumerate(map(str.strip, names))
        if name and (name[0] not in "U_" or not _ROW_LABEL.fullmatch(name))
    }
    check_names(list(kept.values()))
    return kept


def unnamed_column(position: int, line: int | None) -> InvalidError:
    return InvalidError(
        "invalid_header",
        f"Column number {position + 1} has values but no name. Give it one in the header.",
        line=line,
    )
