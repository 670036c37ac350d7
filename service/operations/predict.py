"""Predict."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import msgspec
import pyarrow as pa

from service.columns.reading import Conventions
from service.formats import scores
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.limits import MAX_FLAGS
from service.model.flags import Flag
from service.model.prediction import Predictions, PredictSpec
from service.operations.datasets import open_dataset
from service.operations.registry import LoadedModel
from service.operations.services import Services
from service.operations.specs import refuse_second_table
from service.schemas.options import PredictOptions
from service.table import Table, find_columns

ReplyFormat = Literal["json", "csv", "arrow"]

_BATCH_ROWS = 1 << 16


@dataclass(slots=True)
class Scored:
    """The reply, whole or in pieces, and how many rows and flags went into it."""

    body: bytes | Iterator[bytes]
    n_rows: int
    flag_counts: dict[str, int]


def predict(
    services: Services,
    loaded: LoadedModel,
    options: PredictOptions,
    payload: Payload,
    reply_format: ReplyFormat,
) -> Scored:
    model = loaded.predictor.model
    hints = hints_for(services, loaded, options)
    if options.dataset_id is not None:
        refuse_second_table(payload)
        return _of_dataset(services, loaded, options, hints, reply_format)
    with payload.placing_errors():
        found = predict_table(loaded, payload.table(hints, features=model.feature_names), options)
    n_rows, counts = len(found.values), found.flags.counts
    rest = _heading(loaded, options, found.flags.first, counts)
    if (
        reply_format == "json"
        and not (options.interval or options.explain)
        and n_rows <= _BATCH_ROWS
    ):
        rest["predictions"] = found.values.tolist()
        return Scored(msgspec.json.encode(rest), n_rows, counts)
    batch = scores.score_batch(found, model.feature_names, model.baseline)
    pieces = [batch.slice(start, _BATCH_ROWS) for start in range(0, max(n_rows, 1), _BATCH_ROWS)]
    return Scored(b"".join(_written(lambda: pieces, rest, reply_format)), n_rows, counts)


def hints_for(services: Services, loaded: LoadedModel, options: PredictOptions) -> Hints:
    columns = loaded.predictor.model.columns
    return Hints(
        services.settings.max_body_bytes,
        columns.names,
        columns.categories,
        options.decimal,
        options.sheet,
    )


def predict_table(loaded: LoadedModel, table: Table, options: PredictOptions) -> Predictions:
    spec = _spec(options)
    return loaded.predictor.predict(
        table, spec, loaded.predictor.spellings(table, spec.conventions)
    )


def _of_dataset(
    services: Services,
    loaded: LoadedModel,
    options: PredictOptions,
    hints: Hints,
    reply_format: ReplyFormat,
) -> Scored:
    """Scored onto disk first, so that a bad row late in the table is still a clear refusal."""
    assert options.dataset_id is not None
    source, predictor, spec = (
        open_dataset(services, options.dataset_id, hints),
        loaded.predictor,
        _spec(options),
    )
    names, spellings = (
        predictor.model.feature_names,
        predictor.spellings(source, spec.conventions),
    )
    flags: list[Flag] = []
    counts: Counter[str] = Counter()

    def scored() -> Iterator[pa.RecordBatch]:
        for table in source.batches(find_columns(names, source.names)):
            found = predictor.predict(table, spec, spellings)
            flags.extend(found.flags.first[: MAX_FLAGS - len(flags)])
            counts.update(found.flags.counts)
            yield scores.score_batch(found, names, predictor.model.baseline)

    def reply() -> Iterator[bytes]:
        with TemporaryFile(dir=services.settings.data_dir) as spool:
            spool.writelines(scores.as_arrow(scored))
            yield b""
            yield from _written(
                partial(_read_back, spool), _heading(loaded, options, flags, counts), reply_format
            )

    pieces = reply()
    next(pieces)
    return Scored(pieces, source.n_rows, counts)


def _read_back(spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
    spool.seek(0)
    yield from pa.ipc.open_stream(spool)


def _written(
    batches: scores.Batches, rest: dict[str, Any], reply_format: ReplyFormat
) -> Iterator[bytes]:
    if reply_format == "json":
        return scores.as_json(batches, rest)
    return scores.as_csv(batches) if reply_format == "csv" else scores.as_arrow(batches)


def _spec(options: PredictOptions) -> PredictSpec:
    return PredictSpec(
        options.interval,
        options.explain,
        options.strict,
        Conventions(frozenset(), options.decimal, options.date_order),
    )


def _heading(
    loaded: LoadedModel, options: PredictOptions, flags: list[Flag], counts: dict[str, int]
) -> dict[str, Any]:
    """The fields of `results.Prediction` that are not by row. Plain, for speed."""
    label = loaded.label
    heading: dict[str, Any] = {
        "model_id": label.model_id,
        "name": label.name,
        "version": label.version,
        "flags": [flag._asdict() for flag in flags],
        "flag_counts": counts,
    }
    if options.explain:
        heading["baseline"] = loaded.predictor.model.baseline
    return heading
