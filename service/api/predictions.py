"""The route that predicts."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from service.api import intake
from service.api.access import limited_key
from service.api.context import context_of
from service.api.openapi import BINARY, takes
from service.api.replies import negotiate
from service.formats.files import ARROW, CSV, JSON
from service.operations import predict as operation
from service.operations.registry import Served
from service.operations.submission import Submission, Upload
from service.schemas.bodies import PredictRequest
from service.schemas.options import PredictOptions
from service.schemas.results import Prediction

# Below this, predicting takes less time than handing the work to a thread would.
SMALL_BYTES = 8_192
_SMALL_TERMS = 2_000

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

    def opened() -> Submission[PredictOptions]:
        submission = Submission.of(upload, PredictOptions, services.settings.max_body_bytes)
        if submission.options.dataset_id is not None and request.scope["ridgeline.predict_only"]:
            raise limited_key()
        return submission

    def act() -> tuple[Served, operation.Scored]:
        submission = opened()
        served = services.registry.get(submission.options.model_id)
        return served, operation.predict(services, submission, served, media_type)

    served = scored = None
    is_small = is_small_json(request, upload)
    if is_small:
        upload.body = await intake.receive_small(request)
        submission = opened()
        served = services.registry.ready(submission.options.model_id)
        if served and submission.options.dataset_id is None and is_light(served):
            scored = operation.predict(services, submission, served, media_type)
    if served is None or scored is None:
        with services.capacity.ticket(is_fit=False) as ticket:
            if not is_small:
                upload.body = await intake.receive(request, ticket)
            served, scored = await intake.run(request, ticket, None, act)
    context.telemetry.predicted(scored)
    label = served.label
    headers = {"ridgeline-model": f"{label.name}:{label.version}" if label.name else label.model_id}
    if isinstance(scored.body, bytes):
        return Response(scored.body, 200, headers, media_type)
    return StreamingResponse(scored.body, 200, headers, media_type)


def is_small_json(request: Request, upload: Upload) -> bool:
    size = intake.announced_size(request)
    return (
        size is not None
        and size <= SMALL_BYTES
        and upload.media_type == JSON
        and not upload.is_compressed
    )


def is_light(served: Served) -> bool:
    return len(served.predictor.model.slopes) <= _SMALL_TERMS
