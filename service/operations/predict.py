"""Predict."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
import pyarrow as pa

from service.features.reading import Conventions
from service.formats import files, scores
from service.formats.hints import Hints
from service.limits import MAX_FLAGS
from service.operations.datasets import open_dataset
from service.operations.recipes import refuse_second_table
from service.operations.registry import Served
from service.operations.services import Services
from service.operations.submission import Submission
from service.regression.flags import Flag
from service.regression.prediction import Predictions, Question
from service.schemas.options import PredictOptions
from service.table import Table, find_columns

_BATCH_ROWS = 1 << 16


@dataclass(slots=True)
class Scored:
    """The reply, whole or in pieces, and how many rows and flags went into it."""

    body: bytes | Iterator[bytes]
    n_rows: int
    flag_counts: dict[str, int]


def predict(
    services: Services, submission: Submission[PredictOptions], served: Served, media_type: str
) -> Scored:
    options, model = submission.options, served.predictor.model
    hints = hints_for(services, served, options)
    if options.dataset_id is not None:
        refuse_second_table(submission.has_table)
        return _of_dataset(services, served, options, hints, media_type)
    with submission.placing_errors():
        found = predict_table(
            served, submission.table(hints, features=model.feature_names), options
        )
    n_rows, counts = len(found.values), found.flags.counts
    rest = _heading(served, options, found.flags.first, counts)
    if (
        media_type == files.JSON
        and not (options.interval or options.explain)
        and n_rows <= _BATCH_ROWS
    ):
        rest["predictions"] = found.values.tolist()
        return Scored(msgspec.json.encode(rest), n_rows, counts)
    batch = scores.score_batch(found, model.feature_names, model.baseline)
    pieces = [batch.slice(start, _BATCH_ROWS) for start in range(0, max(n_rows, 1), _BATCH_ROWS)]
    return Scored(b"".join(_written(lambda: pieces, rest, media_type)), n_rows, counts)


def hints_for(services: Services, served: Served, options: PredictOptions) -> Hints:
    columns = served.predictor.model.columns
    return Hints(
        services.settings.max_body_bytes,
        columns.names,
        columns.categories,
        options.decimal,
        options.sheet,
    )


def predict_table(served: Served, table: Table, options: PredictOptions) -> Predictions:
    question = _question(options)
    return served.predictor.predict(
        table, question, served.predictor.spellings(table, question.conventions)
    )


def _of_dataset(
    services: Services, served: Served, options: PredictOptions, hints: Hints, media_type: str
) -> Scored:
    """Scored onto disk first, so that a bad row late in the table is still a clear refusal."""
    assert options.dataset_id is not None
    source, predictor, question = (
        open_dataset(services, options.dataset_id, hints),
        served.predictor,
        _question(options),
    )
    names, spellings = (
        predictor.model.feature_names,
        predictor.spellings(source, question.conventions),
    )
    flags: list[Flag] = []
    counts: Counter[str] = Counter()

    def scored() -> Iterator[pa.RecordBatch]:
        for table in source.batches(find_columns(names, source.names)):
            found = predictor.predict(table, question, spellings)
            flags.extend(found.flags.first[: MAX_FLAGS - len(flags)])
            counts.update(found.flags.counts)
            yield scores.score_batch(found, names, predictor.model.baseline)

    def reply() -> Iterator[bytes]:
        with TemporaryFile(dir=services.settings.data_dir) as spool:
            spool.writelines(scores.as_arrow(scored))
            yield b""
            yield from _written(
                partial(_read_back, spool), _heading(served, options, flags, counts), media_type
            )

    pieces = reply()
    next(pieces)
    return Scored(pieces, source.n_rows, counts)


def _read_back(spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
    spool.seek(0)
    yield from pa.ipc.open_stream(spool)


def _written(batches: scores.Batches, rest: dict[str, Any], media_type: str) -> Iterator[bytes]:
    if media_type == files.JSON:
        return scores.as_json(batches, rest)
    return scores.as_csv(batches) if media_type == files.CSV else scores.as_arrow(batches)


def _question(options: PredictOptions) -> Question:
    return Question(
        options.interval,
        options.explain,
        options.strict,
        Conventions(frozenset(), options.decimal, options.date_order),
    )


def _heading(
    served: Served, options: PredictOptions, flags: list[Flag], counts: dict[str, int]
) -> dict[str, Any]:
    """The fields of `results.Prediction` that are not by row. Plain, for speed."""
    label = served.label
    heading: dict[str, Any] = {
        "model_id": label.model_id,
        "name": label.name,
        "version": label.version,
        "flags": [flag._asdict() for flag in flags],
        "flag_counts": counts,
    }
    if options.explain:
        heading["baseline"] = served.predictor.model.baseline
    return heading
