"""Where an additive model's axes have their knots.

Only the columns are looked at, never the target.
"""

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.features.additive import PERIODS, Axis, AxisKind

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
        self.values, self._counts = ordered[starts], np.diff(starts, append=len(ordered))

    def axis(self, column: int, n_knots: int) -> Axis:
        """It has a knot at each extreme, however wild, and one more beyond each."""
        reach = _BEYOND * (np.ptp(self._ends) or max(1.0, abs(self._ends[0])))
        beyond = np.nextafter(
            self._ends + np.maximum(reach, _TAILS * self._tails) * [-1, 1], [-np.inf, np.inf]
        )
        knots = np.unique(np.concatenate([beyond, self._ends, self._knots(n_knots)]))
        return Axis("curve", column, knots, _NO_NODES)

    def _knots(self, n_knots: int) -> Floats:
        values = self.values
        if len(values) <= n_knots:
            return values
        # One common value, such as zero, takes no more than one knot's share.
        mass = np.minimum(
            self._counts, max(1.0, self._counts[self._counts < self._counts.max()].sum() / n_knots)
        )
        ranks = np.append(0, np.cumsum(mass[1:] + mass[:-1]))
        positions = (1 - _EVEN_SHARE) * ranks / ranks[-1] + _EVEN_SHARE * (
            values - values[0]
        ) / np.ptp(values)
        places = np.interp(np.linspace(0, 1, n_knots), positions, np.arange(len(values)))
        return np.asarray(values[places.round().astype(np.int64)])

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


def continue_curve(knots: Floats, shares: Floats, values: Floats, multiplies: bool) -> None:
    """Set the outermost values by the gentler of the overall slope and that near the end."""
    x, y, shares = knots[1:-1], values[1:-2], shares[1:-2]
    if len(x) < 2:
        return
    centred, reached = x - np.average(x, weights=shares), np.cumsum(shares) / shares.sum()
    overall = (shares * centred) @ y / ((shares * centred) @ centred)
    low, high = np.searchsorted(reached, [0.15, 0.85]).tolist()
    for end, inner, outer in ((0, max(low, 1), 0), (len(x) - 1, min(high, len(x) - 2), len(x) + 1)):
        near = (y[end] - y[inner]) / (x[end] - x[inner])
        # An effect that multiplies would explode along a long tail.
        most = _BEYOND * np.ptp(x) if multiplies else np.inf
        values[outer] = y[end] + np.median([0.0, overall, near]) * np.clip(
            knots[outer] - x[end], -most, most
        )


def level_axis(column: int, is_seen: Mask) -> Axis:
    return Axis("levels", column, np.zeros(0), np.where(is_seen, np.cumsum(is_seen) - 1, -1))
