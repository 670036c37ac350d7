"""Which terms a model will have, before anything is learned from rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Literal

import numpy as np
from msgspec.structs import replace

from service.arrays import Floats, Ints
from service.columns.values import Columns
from service.errors import InvalidError, TooLargeError, shown
from service.features.crosses import Cross
from service.features.encoder import Encoder
from service.features.maps import FeatureMap, MapKind
from service.features.offsets import Offset
from service.features.powers import Monomial, Powers, check_expansion
from service.features.statistics import ColumnStatistics
from service.limits import MAX_TERMS

# A spread below this share of the values' size is rounding, and is not scaled up into powers.
_NOISE = 2e-15


@dataclass(frozen=True)
class MapSpec:
    """`size` is the degree, or the number of bumps or knots."""

    kind: MapKind | Literal["polynomial"]
    size: int = 0
    period: float = 1.0


# True crosses every number with every other column; a list names the pairs.
Interactions = bool | Sequence[tuple[str, str]]


@dataclass
class TermSpec:
    n_numbers: int
    plain: Ints
    monomials: list[Monomial]
    maps: list[FeatureMap]
    level_counts: list[int]
    crosses: list[Cross]
    offsets: list[Offset]

    @classmethod
    def of(
        cls,
        columns: Columns,
        degree: int,
        interactions: Interactions,
        requests: Mapping[str, Sequence[MapSpec]],
        offsets: list[Offset],
        skipped: Collection[str],
    ) -> "TermSpec":
        """The `skipped` columns are only offsets, and get no terms."""
        numbers = columns.numbers
        for name in requests.keys() & columns.categories:
            raise InvalidError(
                "invalid_option",
                f"`feature_maps` needs numbers or dates, but {shown(name)} is a category.",
                column=name,
            )
        counts = (
            [len(columns.reading(name).levels) for name in columns.categories] if degree else []
        )
        if degree == 1 and not (interactions or requests or skipped):
            _check_size(len(numbers) + sum(counts))
            return cls(len(numbers), np.arange(len(numbers)), [], [], counts, [], offsets)
        apart = {*requests, *skipped}
        shared = [at for at, name in enumerate(numbers) if name not in apart] if degree else []
        own = [(at, each) for at, name in enumerate(numbers) for each in requests.get(name, ())]
        degrees = {at: each.size for at, each in own if each.kind == "polynomial"}
        maps = [
            FeatureMap(each.kind, at, each.size, each.period)
            for at, each in own
            if each.kind != "polynomial"
        ]
        crosses_all = interactions is True
        n = len(shared)
        n_shared = (
            (comb(n + degree, n) - 1 if degree > 1 else n + comb(n, 2))
            if crosses_all
            else n * degree
        )
        n_terms = n_shared + sum(degrees.values()) + sum(each.width for each in maps) + sum(counts)
        _check_size(n_terms + crosses_all * n * sum(counts))
        monomials = _shared_monomials(shared, degree, crosses_all)
        # A boolean's powers are the boolean again.
        booleans = {at for at in shared if columns.reading(numbers[at]).kind == "boolean"}
        monomials = [
            each
            for each in monomials
            if all(each.count(at) < 2 for at in booleans.intersection(each))
        ]
        monomials += [(at,) * power for at, top in degrees.items() for power in range(2, top + 1)]
        check_expansion(monomials)
        plain = sorted(shared + [at for at, top in degrees.items() if top])
        crosses = _crosses(columns, interactions, shared) if degree else []
        found = cls(
            len(numbers), np.array(plain, np.int64), monomials, maps, counts, crosses, offsets
        )
        if crosses:
            span = Encoder(
                np.zeros(len(numbers)), found.plain, None, maps, found.plain[:0], counts, crosses
            ).cross_span
            _check_size(n_terms + span.stop - span.start)
        return found

    @property
    def mapped(self) -> set[int]:
        """The number columns whose terms depend on the training rows."""
        crossed = {
            at for each in self.crosses for at in (each.first, each.second) if at < self.n_numbers
        }
        return (
            {at for each in self.monomials for at in each}
            | {each.column for each in self.maps}
            | crossed
        )

    def encoder(
        self,
        measured: Ints,
        statistics: ColumnStatistics | None,
        gappy: Ints,
        centred: bool,
        scaled: bool,
    ) -> Encoder:
        """The encoder learned from some rows' `statistics` of the `measured` columns."""
        fill = np.zeros(self.n_numbers)
        if statistics is None:
            return Encoder(
                fill, self.plain, None, [], gappy, self.level_counts, self.crosses, self.offsets
            )
        fill[measured] = statistics.mean
        powers = self._powers(measured, statistics, centred, scaled) if self.monomials else None
        maps = []
        for each in self.maps:
            at = np.searchsorted(measured, each.column)
            maps.append(
                replace(each, low=float(statistics.low[at]), high=float(statistics.high[at]))
            )
            if each.kind == "log" and fill[each.column] <= 0:
                fill[each.column] = 1.0  # No training row has a value.
        used = np.union1d(self.plain, [each.column for each in self.maps])
        centres = (
            dict(zip(self.plain.tolist(), (fill[self.plain] * centred).tolist(), strict=True))
            if self.crosses
            else {}
        )
        crosses = [
            Cross(
                each.first, each.second, centres.get(each.first, 0.0), centres.get(each.second, 0.0)
            )
            for each in self.crosses
        ]
        gaps = gappy[np.isin(gappy, used)]
        return Encoder(
            fill, self.plain, powers, maps, gaps, self.level_counts, crosses, self.offsets
        )

    def _powers(
        self, measured: Ints, statistics: ColumnStatistics, centred: bool, scaled: bool
    ) -> Powers:
        centre: Floats = np.zeros(self.n_numbers)
        unit: Floats = np.ones(self.n_numbers)
        if centred:
            centre[measured] = statistics.mean
        if scaled:
            size = statistics.std if centred else np.hypot(statistics.std, statistics.mean)
            real = size > _NOISE * np.abs(statistics.mean)
            unit[measured] = real / np.where(real, size, 1)
        return Powers(self.monomials, centre, unit)


def _crosses(columns: Columns, interactions: Interactions, shared: list[int]) -> list[Cross]:
    """Products of two numbers under `true` are monomials, and so not among these."""
    places = {name: at for at, name in enumerate([*columns.numbers, *columns.categories])}
    if isinstance(interactions, bool):
        categories = columns.categories if interactions else []
        return [Cross(number, places[name]) for number in shared for name in categories]
    pairs = {frozenset(pair): pair for pair in interactions if places.keys() >= set(pair)}
    return [Cross(places[first], places[second]) for first, second in pairs.values()]


def _shared_monomials(columns: list[int], degree: int, interactions: bool) -> list[Monomial]:
    powers = range(2, degree + 1)
    if not interactions:
        return [(at,) * power for at in columns for power in powers]
    if degree == 1:
        return list(combinations(columns, 2))
    return [each for power in powers for each in combinations_with_replacement(columns, power)]


def _check_size(n_terms: int) -> None:
    if n_terms > MAX_TERMS:
        count = f"{n_terms:,}" if n_terms < 10**15 else "too many"
        raise TooLargeError(
            "too_many_terms",
            f"These features expand to {count} terms; the limit is {MAX_TERMS:,}. Lower `degree`, "
            "turn `interactions` off, or use fewer columns.",
        )
