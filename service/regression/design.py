"""A sample seen through one encoder: its rows as terms, a piece at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeVar

import numpy as np

from service.compiled import Ints
from service.errors import InvalidError
from service.features.encoder import Encoder
from service.regression.frame import Frame
from service.regression.partition import Span
from service.regression.sample import Sample
from service.solver.moments import Moments
from service.solver.rows import Rows
from service.work import parallel_map

Result = TypeVar("Result")

# A piece of rows this large is worth a thread, and small enough to encode without strain.
_PIECE_CELLS = 1 << 20


@dataclass(frozen=True, slots=True)
class Lens:
    """The part of a design that travels with the work: everything but the rows."""

    encoder: Encoder
    gappy: bool

    def rows(self, frame: Frame, index: Ints, exact: bool = False) -> Rows:
        terms = self.encoder.encode(frame.values, index, self.gappy, exact)
        return Rows(
            terms.matrix, terms.index, terms.columns, terms.codes, self.encoder.n_terms,
            frame.y[index], frame.weights[index], terms.rounding,
        )  # fmt: skip

    def pieces(self, frame: Frame, span: Span, least_cells: int = _PIECE_CELLS) -> list[Ints]:
        index, encoder = frame.index(span), self.encoder
        if span.stop - span.start > 1 and len(index) > 10_000:
            # Memory is read fastest in order.
            index = (
                np.flatnonzero(np.bincount(index))
                if len(index) < len(frame.y)
                else np.arange(len(index))
            )
        width = encoder.n_dense + len(encoder.level_counts) + 1
        count = len(index) * width // least_cells
        return np.array_split(index, count) if count > 1 else [index]

    def moment_pieces(self, frame: Frame, span: Span) -> list[Ints]:
        """Each piece makes a terms × terms matrix, which a small one is not worth."""
        return self.pieces(frame, span, max(_PIECE_CELLS, self.encoder.n_terms**2 // 2))


@dataclass
class Design:
    sample: Sample
    lens: Lens
    known_moments: dict[Span, Moments] = field(default_factory=dict)

    def reduce(
        self,
        span: Span,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        exact: bool = False,
    ) -> Result:
        lens = self.lens
        return self.sample.reduce(
            lambda frame: over_pieces(
                lens.pieces(frame, span), lambda index: work(lens.rows(frame, index, exact)), merge
            ),
            merge,
        )

    def moments(self, span: Span) -> Moments:
        """Not to be changed in place: they may be shared."""
        return self.known_moments.get(span) or measure(self.sample, [(self.lens, span)])[0]


def over_pieces(
    pieces: Sequence[Ints],
    work: Callable[[Ints], Result],
    merge: Callable[[Result, Result], Result],
) -> Result:
    return reduce(merge, parallel_map(work, pieces, len(pieces) > 1))


def measure(sample: Sample, requests: Sequence[tuple[Lens, Span]]) -> list[Moments]:
    """The moments of each span through its lens, from one pass over the rows."""

    def of_frame(frame: Frame) -> list[Moments]:
        tasks = [
            (at, lens, index)
            for at, (lens, span) in enumerate(requests)
            for index in lens.moment_pieces(frame, span)
        ]
        cells = len(frame.order) * requests[0][0].encoder.n_terms
        parts = parallel_map(
            lambda task: Moments.of(task[1].rows(frame, task[2])),
            tasks,
            len(tasks) > 1 and cells > 200_000,
        )
        found: dict[int, Moments] = {}
        for (at, _, _), part in zip(tasks, parts, strict=True):
            found[at] = found[at].absorb(part) if at in found else part
        return list(found.values())

    return sample.reduce(of_frame, _absorb_each)


def _absorb_each(left: Iterable[Moments], right: Iterable[Moments]) -> list[Moments]:
    return [mine.absorb(theirs) for mine, theirs in zip(left, right, strict=True)]


def overflow() -> InvalidError:
    return InvalidError(
        "number_out_of_range",
        "The numbers grow too large for float64 along the way. Rescale the columns or the "
        "weights, or lower `degree`.",
    )
