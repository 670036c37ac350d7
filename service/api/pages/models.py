"""The list of models, and one model's versions, deletion and code."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from service.api.browser import go, page
from service.api.context import AppServices
from service.api.pages.requests import message_of, run
from service.api.routes.parameters import Offset, SqlDialect
from service.errors import InvalidError, RidgelineError
from service.model.inputs import inputs_of
from service.operations import describe, models
from service.views import snippets
from service.views.row import usual_row
from service.views.versions import differences

_PAGE_SIZE, _ALIAS = 25, "production"

router = APIRouter()


@router.get("/")
def home(request: Request, services: AppServices, q: str = "", offset: Offset = 0) -> Response:
    groups, total = models.search(services, q, _PAGE_SIZE, offset)
    later = describe.next_offset(offset, _PAGE_SIZE, total)
    return page(request, "home.html", groups=groups, total=total, q=q, offset=offset, later=later)


@router.get("/ui/models/{model_id}/versions")
def versions(
    model_id: str, request: Request, services: AppServices, other: str = "", offset: Offset = 0
) -> Response:
    model = models.read(services, model_id)
    listed = models.page(services, model.name, 4 * _PAGE_SIZE, offset) if model.name else None
    rival = models.read(services, other) if other else None
    return page(
        request,
        "versions.html",
        model=model,
        listed=listed,
        promoted=models.aliases_of(services, model.name).get(_ALIAS),
        rival=rival,
        differences=differences(model, rival) if rival else [],
    )


@router.post("/ui/models/{model_id}/promote")
def promote(model_id: str, request: Request, services: AppServices) -> Response:
    label = services.registry.get(model_id, fresh=True).label
    if label.name is None or label.version is None:
        raise InvalidError("unnamed_model", "Only a model with a name can be promoted.")
    models.set_alias(services, label.name, _ALIAS, label.version)
    return go(request, f"/ui/models/{label.model_id}/versions")


@router.get("/ui/models/{model_id}/delete")
def confirm(model_id: str, request: Request, services: AppServices) -> Response:
    model = models.read(services, model_id)
    pointing = models.aliases_of(services, model.name)
    aliases = [alias for alias, version in pointing.items() if version == model.version]
    return page(request, "delete.html", model=model, aliases=aliases)


@router.post("/ui/models/{model_id}/delete")
def delete(
    model_id: str,
    request: Request,
    services: AppServices,
    alias: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """Only the aliases that the confirmation named go with it."""
    label = services.registry.get(model_id, fresh=True).label
    models.delete(services, label.model_id, alias or ())
    left = models.page(services, label.name, 1, 0).models if label.name else []
    return go(request, f"/ui/models/{left[0].model_id}/versions" if left else "/")


@router.get("/ui/models/{model_id}/code")
async def code(
    model_id: str,
    request: Request,
    services: AppServices,
    dialect: SqlDialect = "duckdb",
    table: Annotated[str, Query(max_length=1000)] = "",
) -> Response:
    def act() -> Response:
        model, url = models.read(services, model_id), str(request.base_url).rstrip("/")
        inputs = inputs_of(services.registry.get(model.model_id).predictor.model)
        sql, message, has_keys = "", None, services.settings.has_keys
        try:
            sql = models.export_sql(services, model.model_id, dialect, table or None)
        except RidgelineError as error:
            message = message_of(error)[0]
        return page(
            request,
            "code.html",
            model=model,
            curl=snippets.curl(url, model, usual_row(inputs), has_keys),
            python=snippets.python(url, model, has_keys),
            sql=sql,
            message=message,
            dialect=dialect,
            table=table or model.name or "data",
        )

    return await run(request, act)
