"""The page at `/`: list the models, upload a file, pick the target, land on the report."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from ridgeline.schemas.options import FileOptions
from service.api.body import intake
from service.api.body.submission import open_upload
from service.api.context import AppServices
from service.api.problems import problem_of
from service.api.replies import html
from service.api.routes.fitting import answer
from service.api.routes.parameters import Offset
from service.errors import RidgelineError
from service.formats.hints import Hints
from service.operations import models
from service.operations.services import Services
from service.report.pages import home_page

_PAGE_SIZE = 25

router = APIRouter(include_in_schema=False)


@router.get("/")
def home(services: AppServices, offset: Offset = 0) -> Response:
    return html(_page(services, offset))


@router.post("/")
async def fit_from_page(request: Request, services: AppServices) -> Response:
    try:
        stored = await answer(request, "fit")
    except RidgelineError as error:
        return html(
            await run_in_threadpool(_page, services, 0, error.detail), problem_of(error).status
        )
    return RedirectResponse(f"{stored.location}/report", 303)


@router.post("/columns")
async def columns_of_file(request: Request, services: AppServices) -> list[str]:
    """For the page's list of targets."""
    upload, max_bytes = intake.upload_of(request), services.settings.max_body_bytes

    def act() -> list[str]:
        return list(open_upload(upload, FileOptions, max_bytes)[1].table(Hints(max_bytes)).names)

    upload.body = await intake.receive(request)
    return await intake.run(request, services.capacity.batches, act)


def _page(services: Services, offset: int, error: str | None = None) -> str:
    return home_page(models.page(services, None, _PAGE_SIZE, offset).model_dump(), error)
