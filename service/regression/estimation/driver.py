"""Running solvers that ask for passes over rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np

from service.arrays import Ints
from service.features.encoder import Encoder
from service.regression.data.batch import Batch
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.regression.estimation.design import PIECE_CELLS, Design, over_pieces, row_pieces
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory, memory_scope, stage
from service.solver.passes import Pass, Passes
from service.solver.rows import Rows

Result = TypeVar("Result")

# How many solvers share each read of a streamed table.
_IN_STEP = 24
_FEW_TERMS, _TERMS_A_COLUMN = 100, 4


@dataclass
class Task(Generic[Result]):
    design: Design
    test: FoldRange
    solver: Passes[Result]

    def folds(self, wanted: Pass) -> FoldRange:
        return self.test if wanted.held_out else self.design.training


def run_one(design: Design, solver: Passes[Result]) -> Result:
    task = Task(design, design.data.splits.holdout, solver)
    with memory_scope():
        return run_alone(task) if design.data.batch else _in_step(design.data, [task])[0]


def run_all(data: TrainingData, makers: Sequence[Callable[[], Task[Result]]]) -> Iterator[Result]:
    """In memory each has a thread. Streamed, they go in step, so that one read serves them all."""
    if data.batch is not None:
        for done, result in enumerate(parallel_map(lambda make: run_alone(make()), makers), 1):
            checkpoint(done / len(makers))
            yield result
        return
    for first in range(0, len(makers), _IN_STEP):
        yield from _in_step(data, [make() for make in makers[first : first + _IN_STEP]])


def run_alone(task: Task[Result], least_cells: int = PIECE_CELLS) -> Result:
    """On a table in memory."""
    batch, encoder = task.design.data.in_memory, task.design.encoder

    @cache
    def pieces(folds: FoldRange) -> list[Rows]:
        runs = row_pieces(batch, folds, encoder, least_cells)
        n_columns = encoder.n_dense + len(encoder.level_counts)
        # A pass multiplies a few indicators faster than it looks their levels up.
        spelled_out = n_columns < encoder.n_terms <= min(_FEW_TERMS, _TERMS_A_COLUMN * n_columns)
        copied = encoder.n_terms if spelled_out else encoder.n_dense * batch.is_copied_by(encoder)
        claim_memory(8 * (6 + len(encoder.level_counts) + copied) * sum(map(len, runs)))
        found = (batch.rows(encoder, np.sort(index)) for index in runs)  # Read fastest in order.
        return [rows.compacted(rows.n_terms) if spelled_out else rows for rows in found]

    answer, terms, rows = None, None, []
    while True:
        try:
            wanted = task.solver.send(answer)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        if wanted.terms is None or wanted.terms is not terms:
            rows = [_narrowed(piece, wanted.terms) for piece in pieces(task.folds(wanted))]
        terms = wanted.terms
        answer = (
            reduce(wanted.merge, parallel_map(wanted.work, rows))
            if len(rows) > 1
            else wanted.work(rows[0])
        )


def _narrowed(rows: Rows, terms: Ints | None) -> Rows:
    """A few columns of many are copied, since the next passes will want them too."""
    if terms is None:
        return rows
    narrow = rows.on_terms(terms)
    if len(narrow.columns) > rows.matrix.shape[1] / 4:
        return narrow
    return narrow.compacted(len(narrow.columns))


def _in_step(data: TrainingData, tasks: Sequence[Task[Result]]) -> list[Result]:
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    results: dict[int, Result] = {}
    share = 0.0
    while True:
        requests = {}
        for at, answer in answers.items():
            try:
                wanted = tasks[at].solver.send(answer)
                requests[at] = tasks[at].design.encoder, tasks[at].folds(wanted), wanted
            except StopIteration as finished:
                results[at] = finished.value
        if not requests:
            return [results[at] for at in range(len(tasks))]
        merges = [request[2].merge for request in requests.values()]
        # How many passes it will take is not known, so each stands for a share of what is left.
        with stage(share, share := share + (1 - share) / 30):
            found = data.reduce(
                partial(_serve, list(requests.values())), partial(_merge_each, merges)
            )
        answers = dict(zip(requests, found, strict=True))


def _serve(requests: Sequence[tuple[Encoder, FoldRange, Pass]], batch: Batch) -> list[Any]:
    def answer(encoder: Encoder, folds: FoldRange, wanted: Pass) -> Any:
        def of_piece(index: Ints) -> Any:
            rows = batch.rows(encoder, index)
            return wanted.work(rows if wanted.terms is None else rows.on_terms(wanted.terms))

        return over_pieces(row_pieces(batch, folds, encoder), of_piece, wanted.merge)

    return [answer(*request) for request in requests]


def _merge_each(
    merges: Sequence[Callable[[Any, Any], Any]], left: list[Any], right: list[Any]
) -> list[Any]:
    return [merge(a, b) for merge, a, b in zip(merges, left, right, strict=True)]
