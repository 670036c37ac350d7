"""The routes for stored tables."""

from functools import partial
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from service.api import intake
from service.api.context import AppServices
from service.api.openapi import takes
from service.api.parameters import DatasetId, Limit, Offset
from service.operations import datasets
from service.schemas.bodies import DatasetRequest
from service.schemas.options import FileOptions
from service.schemas.resources import Dataset, DatasetPage

router = APIRouter(prefix="/datasets", tags=["Datasets"])


@router.post("", status_code=201, openapi_extra=takes(DatasetRequest, FileOptions))
async def create_dataset(request: Request, response: Response, services: AppServices) -> Dataset:
    """Store a table of any size, or register Parquet files by `uri`, to use by `dataset_id`."""
    upload, settings, capacity = intake.upload_of(request), services.settings, services.capacity
    with capacity.ticket(is_fit=True) as ticket, datasets.scratch(services) as folder:
        body = Path(folder, "body")
        with body.open("wb") as file:
            async for piece in intake.pieces(request, settings.max_dataset_bytes):
                await run_in_threadpool(file.write, piece)
        act = partial(datasets.create, services, upload, body)
        dataset = await intake.run(
            request, ticket, capacity.fits, act, settings.job_timeout_seconds
        )
    response.headers["location"] = f"/datasets/{dataset.dataset_id}"
    return dataset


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
