"""Where an additive model's axes have their knots.

Only the columns are looked at, never the target.
"""

from math import inf, nextafter

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.features.additive import PERIODS, Axis, AxisKind
from service.runtime.kernels import BOOL, INDEX, INT, OUT_VECTOR, VECTOR, kernel

# Knots follow the rows, but this share of their spacing follows the values, which reaches the
# tails.
_EVEN_SHARE = 0.25
# A value is wild if it is this many times further out than the outer hundredth is from the middle.
_WILD = 3.0
_NO_NODES: Ints = np.zeros(0, np.int64)
_CYCLE_KNOTS = 25
# A curve may go on for this share of the training range past each end, and is then flat.
_BEYOND = 0.5
# Or for this many times the length of a long tail, where new rows will lie further out still.
_TAILS = 3.0


class Spacing:
    """The distinct values of a column, each with its position from 0 to 1."""

    def __init__(self, cells: Floats) -> None:
        ordered = np.sort(cells[cells == cells])
        self._ends = ordered[[0, -1]] if len(ordered) else ordered
        # How far each extreme lies beyond the outer hundredth.
        self._tails = np.zeros(2)
        if len(ordered) > 20:
            outer = max(3, len(ordered) // 100)
            low, high = ordered[outer], ordered[-outer - 1]
            if high > low:
                self._tails = np.abs(self._ends - [low, high])
                ordered = ordered.clip(
                    low - _WILD * (high - low) / 2, high + _WILD * (high - low) / 2
                )
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))[: len(ordered)]
        self.values, self._counts = ordered[starts], np.append(starts[1:], len(ordered)) - starts

    def axis(self, column: int, n_knots: int) -> Axis:
        """It has a knot at each extreme, however wild, and one more beyond each."""
        (low, high), tails = self._ends.tolist(), self._tails.tolist()
        below, above = (
            max(_BEYOND * (high - low or max(1.0, abs(low))), _TAILS * tail) for tail in tails
        )
        outer = nextafter(low - below, -inf), low, high, nextafter(high + above, inf)
        knots = np.array(sorted({*outer, *self._knots(n_knots).tolist()}))
        return Axis("curve", column, knots, _NO_NODES)

    def _knots(self, n_knots: int) -> Floats:
        values = self.values
        if len(values) <= n_knots:
            return values
        return _spaced(values, self._counts, n_knots)

    def cycles(self, column: int) -> list[Axis]:
        """For a column of days, those that it goes through often enough to be told from a trend."""
        days, kinds = self.values, list[AxisKind]()
        span = days[-1] - days[0] if len(days) else 0.0
        if span >= 14 and len(np.unique(np.floor(days) % 7)) > 1:
            kinds.append("weekday")
        if span >= 1.2 * PERIODS["season"] and np.ptp(days % PERIODS["season"]) > 30:
            kinds.append("season")
        if span >= 2 and np.ptp(days % 1) > 1 / 12:
            kinds.append("hour")
        return [
            Axis(
                kind,
                column,
                np.arange(7.0)
                if kind == "weekday"
                else np.linspace(0, PERIODS[kind], _CYCLE_KNOTS),
                _NO_NODES,
            )
            for kind in kinds
        ]


@kernel(VECTOR, INDEX, INT)
def _spaced(values: Floats, counts: Ints, n_knots: int) -> Floats:
    """Those of the values whose positions are nearest to even steps."""
    # One common value, such as zero, takes no more than one knot's share.
    mass = np.minimum(counts, max(1.0, (counts * (counts < counts.max())).sum() / n_knots))
    ranks = 2 * np.cumsum(mass) - mass - mass[0]
    positions = (1 - _EVEN_SHARE) * ranks / ranks[-1]
    positions += _EVEN_SHARE * (values - values[0]) / (values[-1] - values[0])
    knots, at = np.empty(n_knots), 0
    for knot in range(n_knots):
        while at + 1 < len(values) and positions[at] + positions[at + 1] < 2 * knot / (n_knots - 1):
            at += 1
        knots[knot] = values[at]
    return knots


@kernel(VECTOR, VECTOR, OUT_VECTOR, BOOL, brief=True)
def continue_curve(knots: Floats, node_shares: Floats, values: Floats, multiplies: bool) -> None:
    """Set the outermost values by the gentler of the overall slope and that near the end."""
    x, y, shares = knots[1:-1], values[1:-2], node_shares[1:-2]
    if len(x) < 2:
        return
    centred, reached = x - (shares * x).sum() / shares.sum(), np.cumsum(shares) / shares.sum()
    overall = (shares * centred * y).sum() / (shares * centred * centred).sum()
    low, high = (reached < 0.15).sum(), (reached < 0.85).sum()
    # An effect that multiplies would explode along a long tail.
    most = _BEYOND * (x[-1] - x[0]) if multiplies else np.inf
    for end, inner, outer in ((0, max(low, 1), 0), (len(x) - 1, min(high, len(x) - 2), len(x) + 1)):
        near = (y[end] - y[inner]) / (x[end] - x[inner])
        slope = max(min(overall, near), min(max(overall, near), 0.0))
        values[outer] = y[end] + slope * min(max(knots[outer] - x[end], -most), most)


def level_axis(column: int, is_seen: Mask) -> Axis:
    return Axis("levels", column, np.zeros(0), np.where(is_seen, np.cumsum(is_seen) - 1, -1))
