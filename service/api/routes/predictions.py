"""The route that predicts."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from service.api import intake
from service.api.access import limited_key
from service.api.context import context_of
from service.api.openapi import BINARY, takes
from service.api.replies import negotiate
from service.api.submission import open_upload
from service.api.upload import ARROW, CSV, JSON, Upload
from service.formats.payload import Payload
from service.operations import predict as operation
from service.operations.registry import LoadedModel
from service.schemas.bodies import PredictRequest
from service.schemas.options import PredictOptions
from service.schemas.results import Prediction

# Below this, predicting takes less time than handing the work to a thread would.
_SMALL_BYTES = 8_192
_SMALL_TERMS = 2_000
_FORMATS: dict[str, operation.ReplyFormat] = {JSON: "json", CSV: "csv", ARROW: "arrow"}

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
    media_type = negotiate(intake.header(request, b"accept"), (JSON, CSV, ARROW))

    def opened() -> tuple[PredictOptions, Payload]:
        options, payload = open_upload(upload, PredictOptions, services.settings.max_body_bytes)
        if options.dataset_id is not None and request.scope["ridgeline.predict_only"]:
            raise limited_key()
        return options, payload

    def act() -> tuple[LoadedModel, operation.Scored]:
        options, payload = opened()
        loaded = services.registry.get(options.model_id)
        return loaded, operation.predict(services, loaded, options, payload, _FORMATS[media_type])

    loaded = scored = None
    with services.capacity.ticket(is_fit=False) as ticket:
        upload.body = await intake.receive(request, ticket)
        if is_small(upload):
            options, payload = opened()
            loaded = services.registry.ready(options.model_id)
            if loaded and options.dataset_id is None and is_light(loaded):
                scored = operation.predict(services, loaded, options, payload, _FORMATS[media_type])
        if loaded is None or scored is None:
            loaded, scored = await intake.run(request, ticket, None, act)
    context.telemetry.predicted(scored)
    label = loaded.label
    headers = {"ridgeline-model": f"{label.name}:{label.version}" if label.name else label.model_id}
    if isinstance(scored.body, bytes):
        return Response(scored.body, 200, headers, media_type)
    return StreamingResponse(scored.body, 200, headers, media_type)


def is_small(upload: Upload) -> bool:
    return (
        len(upload.body) <= _SMALL_BYTES and upload.media_type == JSON and not upload.is_compressed
    )


def is_light(loaded: LoadedModel) -> bool:
    return len(loaded.predictor.model.slopes) <= _SMALL_TERMS
