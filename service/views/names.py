"""Long names made short enough for a chart or a list, and still told apart."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from operator import eq

_START, _REST = 16, 28


def shortened(names: Iterable[str]) -> dict[str, str]:
    """Each keeps its start, and the place where it differs from the name that is most like it."""
    ordered, found = sorted(set(names)), {}
    for at, name in enumerate(ordered):
        if len(name) <= _START + _REST + 4:
            found[name] = name
            continue
        neighbours = [*ordered[max(at - 1, 0) : at], *ordered[at + 1 : at + 2]]
        shared = max((_shared(name, each) for each in neighbours), default=0)
        start = len(name) - _REST if shared < _START else max(_START, shared - _REST // 3)
        start = min(start, len(name) - _REST)
        rest = name[start : start + _REST] + "…" * (start + _REST < len(name))
        found[name] = name[:_START] + "…" * (start > _START) + rest
    counts = Counter(found.values())
    return {name: short if counts[short] == 1 else name for name, short in found.items()}


def _shared(name: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, name, other)))
