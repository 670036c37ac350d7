"""The functions on one axis, of which curves and surfaces are made, and their prior variances.

A curve is a straight line plus cosines of the knots' rank. Cosines make a random walk's prior
diagonal, with variances that fall as 1/frequency², and those of a smoother walk as 1/frequency⁴.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from service.arrays import Floats, Mask
from service.features.additive import Axis
from service.runtime.kernels import VECTOR, kernel

# The components of a prior.
N_COMPONENTS = 5
STRAIGHT, ROUGH, SMOOTH, APART, OUTER = range(N_COMPONENTS)
# A line's outer reach lies this share of the range beyond all but this share of rows at each end.
_REACH, _TAIL = 0.1, 0.02


@dataclass
class Functions:
    shares: Floats  # (nodes,), of the rows
    table: Floats  # (functions, nodes): each has mean zero over the rows
    variances: Floats  # (functions,), over the rows
    patterns: Floats  # (components, functions)
    # (functions,): how smooth each is, from 1 downwards.
    smoothness: Floats
    # Whether each is a level or a line, and whether it never falls.
    is_plain: Mask
    is_rising: Mask


def functions_on(axis: Axis, shares: Floats, monotone: bool) -> Functions:
    """`shares` holds each node's share of the rows. Where none has a gap, a gap is the average."""
    size, known = len(shares) - 1, shares[:-1] / max(shares[:-1].sum(), 1e-300)
    if axis.kind in ("levels", "weekday"):
        table, smoothness, components = np.eye(size), np.ones(size), np.full(size, APART)
    elif axis.kind == "curve":
        bends, smoothness = _ramps(size - 2) if monotone else _cosines(size - 2)
        table = np.vstack([_lines(axis.knots[1:-1], known[1:-1]), bends])
        table = np.hstack([table[:, :1], table, table[:, -1:]])  # Flat beyond the rows.
        smoothness = np.append([1.0, 1.0], smoothness)
        components = np.append([STRAIGHT, OUTER], np.full(len(bends), ROUGH))
    else:
        table, smoothness = _waves(size)
        components = np.full(len(table), ROUGH)
    table = np.hstack([table - (table @ known)[:, None], np.zeros((len(table), 1))])
    is_rising = np.full(len(table), monotone)
    if shares[-1] > 0 and axis.kind == "curve":
        table = np.vstack([table, np.append(np.zeros(size), 1.0) - shares[-1]])
        smoothness, components = np.append(smoothness, 1.0), np.append(components, APART)
        is_rising = np.append(is_rising, False)
    patterns = (components == np.arange(N_COMPONENTS)[:, None]) * smoothness
    patterns[SMOOTH] = patterns[ROUGH] ** 2 * (not monotone)
    smoothness = np.where(components == OUTER, 0, smoothness)  # Which keeps it out of pairs.
    variances = table**2 @ shares
    real = variances > 1e-12
    return Functions(
        shares,
        table[real],
        variances[real],
        patterns[:, real],
        smoothness[real],
        components[real] != ROUGH,
        is_rising[real],
    )


@kernel(VECTOR, VECTOR, brief=True)
def _lines(knots: Floats, shares: Floats) -> Floats:
    """A line in two parts. Its outer reach, which few rows hold up, must earn its place."""
    line, reached = (knots - knots[0]) / (knots[-1] - knots[0] or 1.0), np.cumsum(shares)[:-1]
    low, high = line[(reached < _TAIL).sum()], line[(reached < 1 - _TAIL).sum()]
    reach = _REACH * (high - low) if high > low else np.inf
    inner = np.minimum(np.maximum(line, low - reach), high + reach)
    spread = np.sqrt((shares * (inner - (shares * inner).sum()) ** 2).sum()) or 1.0
    lines = np.empty((2, len(line)))
    for at in range(len(line)):
        lines[0, at], lines[1, at] = inner[at] / spread, (line[at] - inner[at]) / spread
    return lines


@lru_cache(maxsize=128)
def _cosines(size: int) -> tuple[Floats, Floats]:
    frequencies = np.pi * np.arange(1, size if size > 2 else 1) / max(size, 1)
    table = np.sqrt(2) * np.cos(np.outer(frequencies, np.arange(size) + 0.5))
    return table, (np.sin(frequencies[:1] / 2) / np.sin(frequencies / 2)) ** 2


def _ramps(size: int) -> tuple[Floats, Floats]:
    """The random walk's own steps, whose signs can be held."""
    steps = np.triu(np.ones((size, size)))[1 if size > 2 else size :]
    return steps, np.ones(len(steps))


def _waves(size: int) -> tuple[Floats, Floats]:
    harmonics = np.arange(1, size // 2)
    angles = np.outer(harmonics, np.linspace(0, 2 * np.pi, size))
    table = np.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, size)
    return table, np.repeat(1.0 / harmonics**2, 2)
