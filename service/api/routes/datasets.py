"""The routes for stored tables."""

import io
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from ridgeline.schemas.options import DatasetOptions, FileOptions
from ridgeline.schemas.resources import Dataset, DatasetPage
from service.api.body import intake
from service.api.body.idempotency import once
from service.api.body.query import options_from_text
from service.api.body.submission import open_json
from service.api.body.upload import Upload, unwrap
from service.api.context import AppServices
from service.api.openapi import takes
from service.api.replies import respond
from service.api.routes.parameters import DatasetId, Limit, Offset
from service.formats.hints import Hints
from service.limits import body_too_large
from service.operations import datasets
from service.operations.dataset_files import scratch
from service.operations.outcome import Committed, Recorder
from service.operations.services import Services
from service.runtime.work import claim_memory
from service.schemas.bodies import DatasetRequest

router = APIRouter(prefix="/datasets", tags=["Datasets"])


@router.post(
    "", status_code=201, response_model=Dataset, openapi_extra=takes(DatasetRequest, FileOptions)
)
async def create_dataset(request: Request, services: AppServices) -> Response:
    """Store a table of any size, or register Parquet files by `uri`, to use by `dataset_id`."""
    upload, settings, capacity = intake.upload_of(request), services.settings, services.capacity
    capacity.check_place()
    with scratch(services) as folder, Path(folder, "body").open("w+b") as body:
        await intake.receive_into(
            request, settings.max_dataset_bytes, lambda piece: run_in_threadpool(body.write, piece)
        )
        act = partial(
            once, request, "datasets", upload, partial(_create, services, upload, body), 201, body
        )
        return respond(await intake.run(request, capacity.fits, act, settings.job_timeout_seconds))


@router.get("")
def list_datasets(services: AppServices, limit: Limit = 100, offset: Offset = 0) -> DatasetPage:
    """List the datasets, newest first."""
    return datasets.page(services, limit, offset)


@router.get("/{dataset_id}")
def read_dataset(dataset_id: DatasetId, services: AppServices) -> Dataset:
    """A dataset's columns and size."""
    return datasets.read(services, dataset_id)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: DatasetId, services: AppServices) -> None:
    """Delete an upload, or forget a registration. Registered files are never touched."""
    datasets.delete(services, dataset_id)


def _create(
    services: Services, upload: Upload, body: BinaryIO, record: Recorder | None
) -> Committed:
    """`body` is a file in a scratch folder, and holds the request's body."""
    settings = services.settings
    # Real tables shrink about tenfold. Without this a few megabytes could fill the disk.
    limit = min(settings.max_dataset_bytes, max(1 << 28, 200 * body.seek(0, io.SEEK_END)))
    with ExitStack() as files:

        def new_file() -> BinaryIO:
            return files.enter_context(Path(body.name).with_name(uuid4().hex).open("w+b"))

        found = unwrap(upload, body, new_file, limit)
        found.file.flush()
    path = Path(found.file.name)
    if found.format is not None:
        sheet = options_from_text(found.options, FileOptions).sheet
        hints = Hints(settings.max_body_bytes, sheet=sheet, charset=found.charset)
        return datasets.store_file(services, path, found.format, hints, found.file_name, record)
    if path.stat().st_size > settings.max_body_bytes:
        raise body_too_large(settings.max_body_bytes)
    claim_memory(path.stat().st_size)
    options, payload = open_json(path.read_bytes(), found.options, DatasetOptions)
    return datasets.store_or_register(services, options.uri, payload, record)
