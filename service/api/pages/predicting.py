"""Using a model: on one row, on a file, and on newer data whose outcomes are known."""

import csv
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import StringIO
from itertools import islice
from pathlib import PurePath
from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ridgeline.schemas.options import EvaluateOptions, PredictOptions
from ridgeline.wording import CHANGES, FLAGS
from service.api.body.query import options_from_text
from service.api.body.upload import CSV
from service.api.browser import page
from service.api.context import AppServices, context_of
from service.api.pages.requests import (
    fields_of,
    keep_file,
    kept_file,
    message_of,
    payload_of,
    run,
)
from service.api.replies import SpooledResponse
from service.errors import RidgelineError
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.model.inputs import inputs_of
from service.operations import models, trials
from service.operations.dispatch import perform
from service.operations.predict import Scored
from service.operations.preview import SHOWN_COLUMNS
from service.views import row
from service.views.advice import advice_on
from service.views.forms import Form
from service.views.messages import Message
from service.views.scales import figure

_SPELLING = ("sheet", "decimal", "date_order")
# Without this, Excel takes UTF-8 for its own code page.
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SHOWN_ROWS = 8

router = APIRouter(prefix="/ui/models/{model_id}")


@router.api_route("/try", methods=["GET", "POST"])
async def try_row(model_id: str, request: Request, services: AppServices) -> Response:
    typed = [value for name, value in await fields_of(request) if name == "cell"]

    def act() -> Response:
        model = models.read(services, model_id)
        loaded = services.registry.get(model.model_id)
        inputs, status = inputs_of(loaded.predictor.model), 200
        texts = [*typed, *map(row.usual_text, inputs[len(typed) :])]
        cells, values = row.cells_of(inputs, texts), dict[str, Any](found=None, message=None)
        try:
            found = trials.predict_row(services, loaded, cells)
            start, bars = row.explained(model, found, cells)
            values |= {"found": found, "start": start, "bars": bars, "flags": FLAGS}
        except RidgelineError as error:
            error.place = "this row"
            values["message"], status = message_of(error)
            if error.code == "ambiguous_date":
                values["message"] = Message(f"Write “{error.column}” year first, as 2024-12-31.")
        controls = [(each, text, row.hint(each)) for each, text in zip(inputs, texts, strict=False)]
        return page(
            request, "try.html", status, model=model, controls=controls[:SHOWN_COLUMNS], **values
        )

    return await run(request, act)


@router.post("/files/{use}")
async def upload_file(
    model_id: str, use: Literal["score", "check"], request: Request, compare_to: str = ""
) -> Response:
    rival = f"&compare_to={quote(compare_to)}" * bool(compare_to)
    path = f"/ui/models/{quote(model_id)}/{use}?upload={await keep_file(request)}{rival}"
    return RedirectResponse(path, 303)


@router.get("/score")
async def score(model_id: str, request: Request, upload: str = "") -> Response:
    def use(payload: Payload, form: Form) -> dict[str, Any]:
        scored = _scored(request, model_id, payload, form)
        with closing(scored.reply):
            head = next(scored.reply.blocks()).decode(errors="replace")
        return {"scored": scored, "head": list(_first_rows(head))}

    return await run(request, lambda: _file_page(request, "score.html", model_id, upload, use))


@router.get("/scored")
async def download(model_id: str, upload: str, request: Request, services: AppServices) -> Response:
    def act() -> Response:
        payload = payload_of(services, kept_file(services, upload))
        scored = _scored(request, model_id, payload, Form(request.query_params.multi_items()))
        context_of(request).telemetry.predicted(scored.n_rows, scored.flag_counts)
        scored.reply.contents.insert(0, _BYTE_ORDER_MARK)
        name = quote(f"{PurePath(payload.file_name or 'table').stem}-scored.csv", safe="")
        headers = {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
        return SpooledResponse(scored.reply, headers, CSV)

    return await run(request, act)


@router.get("/check")
async def check(
    model_id: str, request: Request, services: AppServices, upload: str = ""
) -> Response:
    def use(payload: Payload, form: Form) -> dict[str, Any]:
        pairs = [("model_id", model_id), *form.only(*_SPELLING, "compare_to")]
        outcome = perform(services, "evaluate", options_from_text(pairs, EvaluateOptions), payload)
        found: Any = outcome.reply(None)
        model = models.read(services, model_id)
        versions = models.page(services, model.name, 100, 0).models if model.name else []
        return {
            "found": found,
            "advice": list(map(advice_on, found.findings)),
            "changes": CHANGES,
            "versions": [each for each in versions if each.model_id != model.model_id],
        }

    return await run(request, lambda: _file_page(request, "check.html", model_id, upload, use))


def _file_page(
    request: Request,
    template: str,
    model_id: str,
    upload_id: str,
    use: Callable[[Payload, Form], dict[str, Any]],
) -> Response:
    """A refusal stands beside the controls that may settle it, with the file still kept."""
    services, form = context_of(request).services, Form(request.query_params.multi_items())
    values: dict[str, Any] = {
        "model": models.read(services, model_id),
        "sheets": [],
        "file_name": None,
    }
    status, result = 200, None
    try:
        if upload_id:
            payload = payload_of(services, kept_file(services, upload_id))
            values["file_name"] = payload.file_name or "The file"
            values["sheets"] = payload.sheets(Hints(services.settings.max_body_bytes))
            result = use(payload, form)
    except RidgelineError as error:
        form.message, status = message_of(error)
    return page(request, template, status, form=form, result=result, **values)


def _scored(request: Request, model_id: str, payload: Payload, form: Form) -> Scored:
    services = context_of(request).services
    options = options_from_text([("model_id", model_id), *form.only(*_SPELLING)], PredictOptions)
    return trials.score_file(
        services, services.registry.get(model_id, fresh=True), options, payload
    )


def _first_rows(text: str) -> Iterator[list[str]]:
    """With the reply's own columns first, where they can be seen."""
    with suppress(csv.Error):
        delimiter = text[text.index('"flags"\n') - 1] if '"flags"\n' in text else ","
        rows = csv.reader(StringIO(text[: text.rfind("\n") + 1]), delimiter=delimiter)
        names = next(rows, ["prediction"])
        at = names.index("prediction")
        yield [*names[at:], *names[:at]][:SHOWN_COLUMNS]
        for cells in islice(rows, _SHOWN_ROWS):
            if len(cells) == len(names):
                numbers = [
                    figure(float(cell.replace(",", ".") or "nan"), 4) for cell in cells[at:-1]
                ]
                yield [*numbers, cells[-1].replace("_", " "), *cells[:at]][:SHOWN_COLUMNS]
