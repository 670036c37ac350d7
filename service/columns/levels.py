"""The levels of a category, and how a cell finds its level."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from unicodedata import normalize

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING, Cells

# The level of a missing cell. Cells are trimmed, so no other can be spelled this way.
MISSING = ""
UNSEEN, ABSENT = -1, -2

# No leading zeros: 007 is a code, and not another spelling of 7.
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+|[\u200b-\u200d\ufeff]")
_SPACING = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")
# What an ISO time can do without: zeros after its seconds, and midnight.
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.0+)?", re.ASCII)
_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)


def canonical(label: str) -> str:
    """One spelling for 3 and 3.0, and for an accent whether or not it is joined to its letter."""
    whole = _WHOLE.fullmatch(label)
    return whole[1] if whole else normalize("NFC", label)


def in_order(levels: Iterable[str]) -> list[str]:
    """Numbers by value, then text, then missing."""
    return sorted(
        levels,
        key=lambda level: (
            level == MISSING,
            float(level) if _NUMBER.fullmatch(level) else np.inf,
            level,
        ),
    )


def similar(levels: Sequence[str]) -> list[str]:
    """The levels that differ from another only in case, accents, width, spacing or a last stop."""
    by_spelling = defaultdict(list)
    for level in levels:
        bare = _SPACING.sub(" ", _ACCENTS.sub("", normalize("NFKD", level).casefold()))
        by_spelling[bare.rstrip(".,;: ") or level].append(level)
    return [level for group in by_spelling.values() if len(group) > 1 for level in group]


class LevelIndex:
    """An exact match wins; then a missing cell; then the one level that is spelled alike."""

    def __init__(self, levels: Sequence[str], missing_words: Collection[str] = ()) -> None:
        self.exact = {level: position for position, level in enumerate(levels)}
        self.missing_words = USUALLY_MISSING.union(missing_words)
        self.alike: dict[str | float, list[int]] = defaultdict(list)
        for level, position in self.exact.items():
            self.alike[likeness(level)].append(position)

    def codes(self, cells: Cells) -> Codes:
        found = [self.find(label) for label in cells.values.to_pylist()]
        return np.array(found, dtype=np.int32)[cells.inverse]

    def find(self, label: str) -> int:
        label = canonical(label)
        return self.exact[label] if label in self.exact else self.find_alike(label)

    def find_alike(self, label: str) -> int:
        label = canonical(label)
        is_missing = label.lower() in self.missing_words
        if is_missing and MISSING in self.exact:
            return self.exact[MISSING]
        alike = self.alike.get(likeness(label), ())
        if len(alike) == 1:
            return alike[0]
        return ABSENT if is_missing else UNSEEN


def level_effects(slopes: Floats, shares: Floats, codes: Ints) -> Floats:
    """The effect of each code: its level's slope, or the training average if it is no level.

    `slopes` is (…, levels), and `shares` holds each level's share of the training weight.
    """
    return np.where(codes >= 0, slopes.take(codes.clip(0), -1), (slopes @ shares)[..., None])


def likeness(label: str) -> str | float:
    # Past 15 digits two different codes can be one float.
    if len(label) <= 15 and _NUMBER.fullmatch(label):
        return float(label)
    folded = label.casefold()
    if len(label) >= 19 and (moment := _MOMENT.fullmatch(folded)):
        return f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    return "true" if folded in TRUE_WORDS else "false" if folded in FALSE_WORDS else folded
