"""Predict, a batch at a time, so that memory does not grow with the rows."""

# Or each call works out the annotations of its inner functions.
from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from ridgeline.schemas.options import PredictOptions
from service.columns.conventions import Conventions
from service.errors import RidgelineError
from service.formats import scores
from service.formats.arrow.tables import BATCH_CELLS
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.formats.scores import CsvStyle, ReplyFormat
from service.limits import MAX_FLAGS
from service.model.flags import FLAG_CODES, Flag, Flags
from service.model.prediction import PredictSpec
from service.operations.datasets import open_dataset
from service.operations.registry import LoadedModel
from service.operations.services import Services
from service.operations.specs import refuse_second_table
from service.operations.spool import Extent, Spool
from service.origin import Origin
from service.runtime.threads import map_if_several
from service.runtime.work import claim_memory
from service.table import Table, find_columns

# Scoring a cell and writing it out takes up to this much.
_BYTES_A_CELL = 80
_PLAIN = CsvStyle()


@dataclass(slots=True)
class Scored:
    """The reply, and what went into it."""

    reply: Spool
    is_of_dataset: bool
    n_rows: int = 0
    flags: list[Flag] = field(default_factory=list)
    flag_counts: dict[str, int] = field(default_factory=dict)
    origin: Origin | None = None


def predict(
    services: Services,
    loaded: LoadedModel,
    options: PredictOptions,
    payload: Payload,
    form: ReplyFormat,
    style: CsvStyle = _PLAIN,
) -> Scored:
    predictor, spec = loaded.predictor, spec_of(options)
    model, batches = predictor.model, _batches(services, loaded, options, payload)
    width = 4 + len(options.keep) + len(model.feature_names) * options.explain
    # Each batch costs a little for each column, so a wide one needs enough rows to be worth that.
    height = max(1, min(1 << 16, BATCH_CELLS // (4 * width)), min(1024, BATCH_CELLS // width))

    def score(table: Table) -> tuple[Table, Flags, scores.Encoded]:
        claim_memory(_BYTES_A_CELL * table.n_rows * width)
        try:
            found = predictor.predict(table, spec, batches)
        except RidgelineError as error:
            table.origin.place(error)
            raise
        kept = _kept(table, options.keep, style.headings or options.keep) if options.keep else {}
        columns = scores.score_columns(found, model.feature_names, model.explained_baseline)
        return table, found.flags, scores.encode(form, columns, found.flags.by_row, kept, style)

    scored, head = Scored(Spool(services.settings.data_dir), options.dataset_id is not None), b""
    parts: dict[tuple[str, ...], list[bytes | Extent]] = {}

    def tables() -> Iterator[Table]:
        for table in batches():
            scored.origin = table.origin.after(scored.origin)
            yield from table.batches(height)

    try:
        for table, flags, encoded in map_if_several(score, tables()):
            scored.n_rows, head = scored.n_rows + table.n_rows, head or encoded.head
            scored.flags += flags.first[: MAX_FLAGS - len(scored.flags)]
            for code, count in flags.counts.items():
                scored.flag_counts[code] = scored.flag_counts.get(code, 0) + count
            for place, data in encoded.parts.items():
                parts.setdefault(place, []).extend([scored.reply.add(data)] if data else [])
    except BaseException:
        scored.reply.close()
        raise
    scored.reply.contents = scores.assemble(form, head, parts, _heading(loaded, options, scored))
    return scored


def hints_for(services: Services, loaded: LoadedModel, options: PredictOptions) -> Hints:
    columns = loaded.predictor.model.columns
    return Hints(
        services.settings.max_body_bytes,
        expected=columns.names,
        as_text=columns.categories,
        keep=options.keep,
        used=[*columns.names, *options.keep] if options.keep else columns.names,
        sheet=options.sheet,
    )


def spec_of(options: PredictOptions) -> PredictSpec:
    return _spec(
        options.interval, options.explain, options.strict, options.decimal, options.date_order
    )


@lru_cache(maxsize=64)
def _spec(interval: float | None, explain: bool, strict: bool, *conventions: Any) -> PredictSpec:
    return PredictSpec(interval, explain, strict, Conventions(frozenset(), *conventions))


def _batches(
    services: Services, loaded: LoadedModel, options: PredictOptions, payload: Payload
) -> Callable[[], Iterator[Table]]:
    """A way to read the table, as often as is needed."""
    hints, names = hints_for(services, loaded, options), loaded.predictor.model.feature_names
    if options.dataset_id is None:
        return partial(payload.batches, hints, names)
    refuse_second_table(payload)
    source = open_dataset(services, options.dataset_id, hints)
    needed = find_columns(names, source.names) + find_columns(options.keep, source.names)
    return partial(source.batches, needed)


def _kept(table: Table, keep: Sequence[str], headings: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    names = find_columns(keep, table.names)
    return {heading: table.kept[name] for heading, name in zip(headings, names, strict=True)}


def _heading(loaded: LoadedModel, options: PredictOptions, scored: Scored) -> dict[str, Any]:
    """The fields of `results.Prediction` that are not by row. Plain, for speed."""
    label, counts = loaded.label, scored.flag_counts
    heading: dict[str, Any] = {
        "model_id": label.model_id,
        "name": label.name,
        "version": label.version,
        "flags": list(map(Flag._asdict, scored.flags)),
        "flag_counts": counts and {code: counts[code] for code in FLAG_CODES if code in counts},
    }
    if options.explain:
        heading["baseline"] = loaded.predictor.model.explained_baseline
    return heading
