"""The route that predicts."""

# Or each call works out the annotations of its inner functions.
from __future__ import annotations

import asyncio
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from ridgeline.schemas.options import PredictOptions
from ridgeline.schemas.results import Prediction
from ridgeline.wording import reference_of
from service.api.access import limited_key
from service.api.body import intake
from service.api.body.submission import open_upload
from service.api.body.upload import ARROW, CSV, JSON, Upload
from service.api.context import context_of
from service.api.exchange import exchange_of, header
from service.api.openapi import BINARY, takes
from service.api.replies import SpooledResponse, negotiate
from service.formats.payload import Payload
from service.formats.scores import ReplyFormat
from service.operations import predict as operation
from service.operations.registry import LoadedModel
from service.schemas.bodies import PredictRequest

# Below this, predicting takes less time than handing the work to a thread would.
_SMALL_BYTES = 8_192
_SMALL_TERMS, _SMALL_WORK = 2_000, 200_000
_FORMATS: dict[str, ReplyFormat] = {JSON: "json", CSV: "csv", ARROW: "arrow"}
_CONTENT_TYPES = {
    each: Response(media_type=each).headers["content-type"].encode() for each in _FORMATS
}

router = APIRouter(tags=["Predict"])


@router.post(
    "/predict",
    response_model=Prediction,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}, ARROW: {"schema": BINARY}}}},
    openapi_extra=takes(PredictRequest, PredictOptions),
)
async def predict(request: Request) -> Response:
    """Predict for each row of a table. `Accept` chooses JSON, CSV or Arrow for the reply."""
    context, upload = context_of(request), intake.upload_of(request)
    services = context.services
    media_type = negotiate(header(request, b"accept"), (JSON, CSV, ARROW))

    def opened() -> tuple[PredictOptions, Payload]:
        options, payload = open_upload(upload, PredictOptions, services.settings.max_body_bytes)
        if options.dataset_id is not None and exchange_of(request).predict_only:
            raise limited_key()
        return options, payload

    def act() -> tuple[LoadedModel, operation.Scored]:
        options, payload = found or opened()
        loaded = services.registry.get(options.model_id)
        return loaded, operation.predict(services, loaded, options, payload, _FORMATS[media_type])

    upload.body = await intake.receive(request)
    found = opened() if is_small(upload) else None
    if (
        found
        and found[0].dataset_id is None
        and is_light(loaded := await loaded_model(request, found[0].model_id), upload)
    ):
        scored = operation.predict(services, loaded, *found, _FORMATS[media_type])
    else:
        loaded, scored = await intake.run(request, services.capacity.batches, act)
    context.telemetry.predicted(scored.n_rows, scored.flag_counts)
    headers = {"ridgeline-model": reference_of(loaded.label)}
    if counts := scored.flag_counts:
        headers["ridgeline-flags"] = ", ".join(f"{code}={count}" for code, count in counts.items())
    if (origin := scored.origin) is not None:
        if origin.n_notes:
            more = ["..."] * (origin.n_notes > len(origin.note_lines))
            headers["ridgeline-skipped-lines"] = ", ".join([*map(str, origin.note_lines), *more])
        if origin.sheet is not None:
            headers["ridgeline-sheet"] = quote(origin.sheet)
    if (body := scored.reply.whole()) is not None:
        return _WholeResponse(body, headers, media_type)
    if not scored.is_of_dataset:
        headers["content-length"] = str(scored.reply.length)
    return SpooledResponse(scored.reply, headers, media_type)


class _WholeResponse(Response):
    """Starlette's own takes a twentieth of a one-row prediction to tidy the headers."""

    def __init__(self, body: bytes, headers: dict[str, str], media_type: str) -> None:
        self.body, self.status_code, self.background = body, 200, None
        self.raw_headers = [
            (b"content-length", b"%d" % len(body)),
            (b"content-type", _CONTENT_TYPES[media_type]),
        ]
        for name, value in headers.items():
            self.raw_headers.append((name.encode(), value.encode()))


def is_small(upload: Upload) -> bool:
    return len(upload.body) <= _SMALL_BYTES and upload.is_plain_json


def is_light(loaded: LoadedModel, upload: Upload) -> bool:
    """Whether so small a body cannot make much work for this model."""
    model = loaded.predictor.model
    terms_a_byte = len(model.slopes) / len(model.feature_names)
    return len(model.slopes) <= _SMALL_TERMS and len(upload.body) * terms_a_byte <= _SMALL_WORK


async def loaded_model(request: Request, reference: str) -> LoadedModel:
    services = context_of(request).services
    if loaded := services.registry.ready(reference):
        return loaded
    return await asyncio.wrap_future(
        services.capacity.light.submit(services.registry.get, reference)
    )
