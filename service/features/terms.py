"""Which terms a model will have, before anything is learned from rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Literal

import numpy as np
from msgspec.structs import replace

from service.arrays import Floats, Ints
from service.columns.values import Columns
from service.errors import InvalidError, TooLargeError, shown
from service.features.encoder import Encoder
from service.features.maps import FeatureMap, MapKind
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


@dataclass
class TermSpec:
    n_numbers: int
    plain: Ints
    monomials: list[Monomial]
    maps: list[FeatureMap]
    level_counts: list[int]

    @classmethod
    def of(
        cls, columns: Columns, degree: int, interactions: bool, requests: Mapping[str, MapSpec]
    ) -> "TermSpec":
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
        if degree == 1 and not interactions and not requests:
            _check_size(len(numbers) + sum(counts))
            return cls(len(numbers), np.arange(len(numbers)), [], [], counts)
        shared = [at for at, name in enumerate(numbers) if name not in requests] if degree else []
        own = {at: requests[name] for at, name in enumerate(numbers) if name in requests}
        degrees = {at: each.size for at, each in own.items() if each.kind == "polynomial"}
        maps = [
            FeatureMap(each.kind, at, each.size, each.period)
            for at, each in own.items()
            if each.kind != "polynomial"
        ]
        n = len(shared)
        n_shared = (
            (comb(n + degree, n) - 1 if degree > 1 else n + comb(n, 2))
            if interactions
            else n * degree
        )
        _check_size(
            n_shared + sum(degrees.values()) + sum(each.width for each in maps) + sum(counts)
        )
        monomials = _shared_monomials(shared, degree, interactions)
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
        return cls(len(numbers), np.array(plain, dtype=np.int64), monomials, maps, counts)

    @property
    def mapped(self) -> set[int]:
        """The number columns whose terms depend on the training rows."""
        return {at for each in self.monomials for at in each} | {each.column for each in self.maps}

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
            return Encoder(fill, self.plain, None, [], gappy, self.level_counts)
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
        return Encoder(
            fill, self.plain, powers, maps, gappy[np.isin(gappy, used)], self.level_counts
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
