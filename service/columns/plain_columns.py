"""Turning text columns into numbers as they are read, where that loses nothing.

It only saves time and memory. What `reading` needs to know of the text is kept in a `Spelling`,
and a column about which there is any doubt stays text.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats, Ints, Mask
from service.columns import numerals
from service.columns.cells import USUALLY_MISSING
from service.columns.numerals import (
    COMMA,
    NUMERAL,
    POINT,
    TWOFOLD,
    TWOFOLD_COMMA,
    TWOFOLD_POINT,
    WORD,
    Numerals,
    Shapes,
)
from service.origin import Spelling


def plain_columns(
    names: Sequence[str], scanned: Numerals, wanted: Mask
) -> tuple[Mask, Floats, Spelling]:
    """Which of the `wanted` columns are plain numbers, and those as a (rows, columns) matrix.

    `scanned` holds the cells row by row.
    """
    cells, shapes = scanned.cells, scanned.shapes.reshape(-1, len(names))
    seen = np.bitwise_or.reduce(shapes, axis=0)

    def has(shape: int) -> Mask:
        return np.asarray(seen & shape, bool)

    points, commas = has(POINT | TWOFOLD_POINT), has(COMMA | TWOFOLD_COMMA)
    plain = wanted & ~(points & commas) & ~has(numerals.PADDED | numerals.LONG)
    plain &= (has(POINT | COMMA) | ~has(TWOFOLD)) & (has(NUMERAL) | ~has(WORD))
    gap_words = _words(cells, shapes, np.flatnonzero(plain & has(WORD)))
    plain[[at for at, words in gap_words.items() if not USUALLY_MISSING.issuperset(words)]] = False
    twofold = np.flatnonzero(plain & has(TWOFOLD))
    first_rows = (shapes[:, twofold] & TWOFOLD != 0).argmax(axis=0) if len(twofold) else twofold
    spelling = Spelling(
        marks=dict.fromkeys(compress(names, (plain & points).tolist()), ".")
        | dict.fromkeys(compress(names, (plain & commas).tolist()), ","),
        twofold={
            names[at]: row for at, row in zip(twofold.tolist(), first_rows.tolist(), strict=True)
        },
        gap_words={names[at]: words for at, words in gap_words.items() if plain[at]},
    )
    matrix = scanned.floats().reshape(shapes.shape)
    return plain, matrix if plain.all() else matrix.compress(plain, axis=1), spelling


def _words(cells: pa.LargeStringArray, shapes: Shapes, columns: Ints) -> dict[int, list[str]]:
    """For each of these columns, the cells that are no numerals: distinct and in lower case."""
    if not len(columns):
        return {}
    rows, owners = np.nonzero(shapes[:, columns] == WORD)
    words = pc.utf8_lower(cells.take(rows * shapes.shape[1] + columns[owners])).dictionary_encode()
    distinct, found = words.dictionary.to_pylist(), defaultdict(list)
    for pair in np.unique(columns[owners] * len(distinct) + words.indices.to_numpy()).tolist():
        found[pair // len(distinct)].append(distinct[pair % len(distinct)])
    return found
