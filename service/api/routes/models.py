"""The routes for stored models."""

from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.concurrency import run_in_threadpool

from ridgeline.schemas.models import Alias, Model, ModelExport, ModelPage
from ridgeline.schemas.options import AliasRequest, NameOptions
from service.api.body import intake
from service.api.body.idempotency import once
from service.api.body.query import options_from_text
from service.api.body.upload import JSON, unwrap_in_memory
from service.api.browser import frame_of, html, wants_page
from service.api.context import AppServices
from service.api.openapi import takes
from service.api.replies import respond
from service.api.routes.parameters import (
    AliasName,
    DeletedModel,
    Download,
    ExportFormat,
    Limit,
    ModelReference,
    NameQuery,
    NewName,
    Offset,
    OwnName,
    SqlDialect,
    SqlTable,
)
from service.formats.json import body as json_body
from service.operations import models
from service.operations.outcome import Committed, Recorder, as_json, commit
from service.schemas.bodies import ImportRequest
from service.schemas.validation import check_known, validate

router = APIRouter(prefix="/models", tags=["Models"])


@router.get("")
def list_models(
    services: AppServices, name: NameQuery = None, limit: Limit = 100, offset: Offset = 0
) -> ModelPage:
    """List the models, newest first; with `name`, the versions of that name."""
    return models.page(services, name, limit, offset)


@router.post("/import", status_code=201, response_model=Model, openapi_extra=takes(ImportRequest))
async def import_model(request: Request, services: AppServices, name: NewName = None) -> Response:
    """Store an exported model under a new id; with `name`, as the next version of that name."""
    upload = intake.upload_of(request)

    def act(record: Recorder | None) -> Committed:
        options = options_from_text(upload.query, NameOptions)
        body, _ = unwrap_in_memory(upload, services.settings.max_body_bytes)
        return commit(services, models.import_model(body, options.name), record)

    upload.body = await intake.receive(request)
    act_once = partial(once, request, "import", upload, act, 201)
    return respond(await intake.run(request, services.capacity.batches, act_once))


@router.get("/{model_id}", response_model=Model)
def read_model(model_id: ModelReference, services: AppServices) -> Response:
    """The model, as its fit returned it."""
    return Response(as_json(models.read(services, model_id)), media_type=JSON)


@router.delete("/{model_id}", status_code=204)
def delete_model(model_id: DeletedModel, services: AppServices) -> None:
    """Delete one model. An aliased version is refused, and so is a bare name that has several."""
    models.delete(services, model_id)


@router.get("/{model_id}/report", response_class=HTMLResponse)
def model_report(
    model_id: ModelReference, request: Request, services: AppServices, download: Download = False
) -> Response:
    """A self-contained page of the model's findings and charts. A browser also gets buttons."""
    frame = frame_of(request) if wants_page(request) and not download else {}
    headers = {"content-disposition": 'attachment; filename="report.html"'} if download else {}
    return html(models.report(services, model_id, **frame), 200, headers)


@router.get(
    "/{model_id}/export",
    response_model=ModelExport,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def export_model(
    model_id: ModelReference,
    request: Request,
    services: AppServices,
    format: ExportFormat = "json",
    dialect: SqlDialect = "duckdb",
    table: SqlTable = None,
) -> Response:
    """The model as plain JSON, for POST /models/import; or as one SELECT that predicts."""
    if format == "json":
        return Response(await run_in_threadpool(models.export, services, model_id), media_type=JSON)
    act = partial(models.export_sql, services, model_id, dialect, table)
    return PlainTextResponse(await intake.run(request, services.capacity.batches, act))


@router.put("/{name}/aliases/{alias}", openapi_extra=takes(AliasRequest))
async def set_alias(
    name: OwnName, alias: AliasName, request: Request, services: AppServices
) -> Alias:
    """Point an alias at a version: a promotion or a rollback."""
    fields = json_body.split_fields(await intake.receive(request, 1024))
    check_known(fields, AliasRequest)
    wanted = validate(AliasRequest, json_body.decode_fields(fields))
    return await run_in_threadpool(models.set_alias, services, name, alias, wanted.version)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: OwnName, alias: AliasName, services: AppServices) -> None:
    """Remove an alias. The version stays."""
    models.delete_alias(services, name, alias)
