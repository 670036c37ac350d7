"""The routes that work on a whole table, now or as a job."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from ridgeline.schemas import results
from ridgeline.schemas.base import Input
from ridgeline.schemas.evaluation import Evaluation
from ridgeline.schemas.models import Model
from ridgeline.schemas.resources import Accepted
from service.api.body import intake
from service.api.body.idempotency import key_reused, once
from service.api.body.submission import perform_upload, submit_upload
from service.api.body.upload import JSON
from service.api.context import context_of
from service.api.exchange import header
from service.api.openapi import takes
from service.api.replies import Answer, negotiate, prefers_async, respond
from service.operations.diagnose import chart
from service.operations.dispatch import OPERATIONS
from service.operations.outcome import Committed, Recorder, commit
from service.schemas import bodies

SVG = "image/svg+xml"

router = APIRouter(tags=["Fit"])


def _documented(
    name: str, body: type[Input], status: int = 200, draws: bool = False
) -> dict[str, Any]:
    responses: dict[int, Any] = {202: {"model": Accepted, "description": "Accepted as a job."}}
    if draws:
        responses[200] = {"content": {SVG: {"schema": {"type": "string"}}}}
    return {
        "status_code": status,
        "responses": responses,
        "openapi_extra": takes(body, OPERATIONS[name].options, True),
    }


@router.post("/fit", response_model=Model, **_documented("fit", bodies.FitRequest, 201))
async def fit(request: Request) -> Response:
    """Fit a model to a table and store it."""
    return respond(await _answer(request, "fit"))


@router.post("/cv", response_model=results.CvResult, **_documented("cv", bodies.CvRequest))
async def cross_validate(request: Request) -> Response:
    """Compare methods and penalties by cross-validation, and store the best model."""
    return respond(await _answer(request, "cv"))


@router.post(
    "/learning-curve",
    response_model=results.LearningCurve,
    **_documented("learning-curve", bodies.LearningCurveRequest, draws=True),
)
async def learning_curve(request: Request) -> Response:
    """Would more rows help? Errors by training size, or a chart for `Accept: image/svg+xml`."""
    return respond(await _answer(request, "learning-curve", draws=True))


@router.post(
    "/bias-variance",
    response_model=results.BiasVariance,
    **_documented("bias-variance", bodies.BiasVarianceRequest, draws=True),
)
async def bias_variance(request: Request) -> Response:
    """Split the error into variance and the rest; a chart for `Accept: image/svg+xml`."""
    return respond(await _answer(request, "bias-variance", draws=True))


@router.post(
    "/evaluate",
    response_model=Evaluation,
    **_documented("evaluate", bodies.EvaluateRequest),
)
async def evaluate(request: Request) -> Response:
    """Is a model still good? Its errors on new rows, and how those rows have drifted."""
    return respond(await _answer(request, "evaluate"))


async def _answer(request: Request, name: str, draws: bool = False) -> Answer:
    context = context_of(request)
    services, upload = context.services, intake.upload_of(request)
    later = prefers_async(header(request, b"prefer"))
    as_chart = draws and not later and negotiate(header(request, b"accept"), (JSON, SVG)) == SVG

    def now(record: Recorder | None) -> Committed:
        return commit(services, perform_upload(services, name, upload), record)

    as_job = partial(submit_upload, services, name, upload)

    def act() -> Answer:
        found = once(request, name, upload, as_job if later else now, 201 if name == "fit" else 200)
        if as_chart and found.status == 202:
            raise key_reused()
        return Answer(200, chart(name, found.body), media_type=SVG) if as_chart else found

    capacity = services.capacity
    if not later:
        capacity.check_place()  # A place is taken only once the body is in.
    upload.body = await intake.receive(request)
    found = await intake.run(request, capacity.batches if later else capacity.fits, act)
    if later:
        context.wake_jobs()
    return found
