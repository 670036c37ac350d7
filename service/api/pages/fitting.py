"""From a file to a model: upload it, choose, wait, and refit on a finding's advice."""

import re
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ridgeline.schemas.base import Problem
from ridgeline.schemas.models import Model
from ridgeline.schemas.options import FitOptions, as_text
from service.api.body.idempotency import once
from service.api.body.query import options_from_text
from service.api.body.submission import submit_upload
from service.api.body.upload import Upload
from service.api.browser import go, page
from service.api.context import AppServices, context_of
from service.api.pages.requests import (
    fields_of,
    keep_file,
    kept_file,
    message_of,
    payload_of,
    run,
)
from service.errors import NotFoundError, RidgelineError
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.operations import jobs, models
from service.operations.preview import SHOWN_COLUMNS, Preview, preview
from service.operations.services import Services
from service.operations.specs import conventions_of
from service.storage import uploads
from service.table import folded
from service.views.advice import advice_on, applied
from service.views.forms import READING, ROLES, Form, Pairs, form_of, posted_form
from service.views.messages import Message, of_problem

_CANCELLED = Message("The fit was cancelled. Your choices are as you left them.")

router = APIRouter(prefix="/ui")


@router.post("/uploads")
async def upload_file(request: Request) -> Response:
    return RedirectResponse(f"/ui/uploads/{await keep_file(request)}", 303)


@router.get("/uploads/{upload_id}")
async def choices(
    upload_id: str, request: Request, services: AppServices, like: str = "", after: str = ""
) -> Response:
    """Filled in `like` a model; or as for the last fit, `after` whose job the page is shown."""

    def act() -> Response:
        upload = kept_file(services, upload_id)
        form = Form(upload.query)
        if like:
            model = models.read(services, like)
            options = _options_of(model)
            form = form_of(options | ({"family": None} if _has_usual_family(model) else {}))
        if after:
            error = _job(services, after)["error"]
            form.message = of_problem(Problem(**error), True) if error else _CANCELLED
        return _choices_page(request, upload_id, upload, form)

    return await run(request, act)


@router.post("/uploads/{upload_id}")
async def choose(upload_id: str, request: Request, services: AppServices) -> Response:
    """Start a fit; or, for any other button, read the file again as the form now says."""
    fields = await fields_of(request)
    form, given = posted_form(fields), dict(fields)

    def act() -> Response:
        upload, status = kept_file(services, upload_id), 200
        try:
            if form.wants_trend:
                _add_trend(form, _preview(services, payload_of(services, upload), form))
            if "fit" in given:
                return _start(request, "fit", upload_id, upload, form.pairs, given.get("token", ""))
        except RidgelineError as error:
            form.message, status = message_of(error, True)
        return _choices_page(request, upload_id, upload, form, status)

    return await run(request, act)


@router.post("/uploads/{upload_id}/delete")
def delete_file(upload_id: str, request: Request, services: AppServices) -> Response:
    services.database.deleting(lambda connection: uploads.remove(connection, upload_id))
    return go(request, "/")


@router.get("/uploads/{upload_id}/fits/{job_id}")
def progress(upload_id: str, job_id: str, request: Request, services: AppServices) -> Response:
    job = _job(services, job_id)
    if job["status"] == "succeeded":
        model = job["result"].get("model") or job["result"]
        return go(request, f"/models/{model.get('model_id')}/report")
    if job["status"] in ("failed", "cancelled"):
        return go(request, f"/ui/uploads/{upload_id}?after={job_id}")
    return page(request, "progress.html", job=job, here=f"/ui/uploads/{upload_id}/fits/{job_id}")


@router.post("/uploads/{upload_id}/fits/{job_id}")
def cancel(upload_id: str, job_id: str, request: Request, services: AppServices) -> Response:
    jobs.cancel(services, job_id)
    context_of(request).wake_jobs()
    return progress(upload_id, job_id, request, services)


@router.post("/models/{model_id}/refit")
async def refit(model_id: str, finding: int, request: Request, services: AppServices) -> Response:
    token = dict(await fields_of(request)).get("token", "")

    def act() -> Response:
        model = models.read(services, model_id)
        upload_id = models.upload_behind(services, model.provenance) or ""
        upload, found = kept_file(services, upload_id), model.findings[finding:][:1]
        if not (found and model.provenance and (remedy := advice_on(found[0], model).remedy)):
            raise NotFoundError("not_found", "That finding has no such advice.")
        options, route = applied(remedy, _options_of(model)), model.provenance.route.lstrip("/")
        return _start(request, route, upload_id, upload, as_text(options), token, form_of(options))

    return await run(request, act)


def _start(
    request: Request,
    route: str,
    upload_id: str,
    upload: Upload,
    options: Pairs,
    token: str,
    shown: Form | None = None,
) -> Response:
    """`token` is the form's own, so that sending it twice starts one fit."""
    context = context_of(request)
    services, fitted = context.services, msgspec.structs.replace(upload, query=options)
    submit = partial(submit_upload, services, route, fitted)
    job = once(request, route, fitted, submit, 202, key=f"{upload_id} {token} {options}")
    context.wake_jobs()
    upload.query = shown.pairs if shown else options
    with services.database.writing() as connection:
        uploads.set_request(connection, upload_id, upload.without_body())
    return go(request, f"/ui/uploads/{upload_id}/fits/{msgspec.json.decode(job.body)['job_id']}")


def _choices_page(
    request: Request, upload_id: str, upload: Upload, form: Form, status: int = 200
) -> Response:
    services = context_of(request).services
    payload, found, sheets = payload_of(services, upload), Preview(), list[str]()
    if not form.pairs:
        form.pairs = [("method", "auto"), ("name", _free_name(services, payload.file_name))]
    try:
        sheets = payload.sheets(Hints(services.settings.max_body_bytes))
        found = _preview(services, payload, form)
    except RidgelineError as error:
        form.message, status = message_of(error, True)
    else:
        form.choose("sheet", sheets, found.sheet)
        # A target that was refused stays on offer, since a choice here may yet settle it.
        form.choose("target", found.names if form.message else found.targets, *found.targets[-1:])
        left_out = form.roles(found.names).get(found.error.column or "") if found.error else True
        if found.error and not (form.message or left_out):
            form.message = message_of(found.error, True)[0]
    return page(
        request,
        "choices.html",
        status,
        upload_id=upload_id,
        file_name=payload.file_name,
        sheets=sheets,
        table=found,
        shown=found.names[:SHOWN_COLUMNS],
        form=form,
    )


def _preview(services: Services, payload: Payload, form: Form) -> Preview:
    options = options_from_text(form.only(*READING), FitOptions)
    hints = Hints(services.settings.max_body_bytes, sheet=options.sheet, empty_rows=False)
    return preview(payload, hints, conventions_of(options))


def _add_trend(form: Form, table: Preview) -> None:
    """The time column is a feature only if `features` names it, and so all the others too."""
    others = {folded(value) for name, value in form.only(*ROLES) if name != "time_column"}
    for name, role in form.roles(table.names).items():
        is_id = name in table.readings and table.readings[name].kind == "identifier"
        if folded(name) not in others and (role or not is_id):
            form.pairs.append(("features", name))


def _free_name(services: Services, file_name: str | None) -> str:
    """Never one in use: its next version would at once be what that name predicts with."""
    words = re.findall(r"[A-Za-z0-9]+", PurePath(file_name or "").name.partition(".")[0])
    stem = name = "-".join(words)[:40].lower() or "model"
    count = 1
    while models.page(services, name, 1, 0).total:
        name = f"{stem}-{(count := count + 1)}"
    return name


def _options_of(model: Model) -> dict[str, Any]:
    options = model.provenance.options if model.provenance else {}
    return options | ({"name": model.name} if model.name else {})


def _has_usual_family(model: Model) -> bool:
    """Whether the target implies it. Then it should follow the target, if that is changed."""
    if model.family == "binomial":
        return model.positive not in ("0", "1") or _options_of(model).get("method") == "auto"
    is_chosen = _options_of(model).get("method") == "auto" or any(
        each.code == "wrong_family" for each in model.findings
    )
    return model.family == "gaussian" and not is_chosen


def _job(services: Services, job_id: str) -> dict[str, Any]:
    return msgspec.json.decode(jobs.read(services, job_id), type=dict[str, Any])
