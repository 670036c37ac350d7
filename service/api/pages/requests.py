"""What a page's request brings: a form's fields, or a file that is then kept."""

from collections.abc import Callable
from io import BytesIO
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request

from ridgeline.schemas.options import FileOptions
from service.api.body import intake
from service.api.body.submission import open_upload
from service.api.body.upload import Upload
from service.api.context import context_of
from service.api.problems import problem_of
from service.errors import InvalidError, RidgelineError
from service.formats.blocks import blocks
from service.formats.payload import Payload
from service.operations.services import Services
from service.runtime.work import last_checkpoint
from service.storage import blobs, uploads
from service.views.forms import Pairs
from service.views.messages import Message, of_problem

Result = TypeVar("Result")

_FORM_BYTES = 1 << 22


async def fields_of(request: Request, max_bytes: int = _FORM_BYTES) -> Pairs:
    body = await intake.receive(request, max_bytes)
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)


async def run(request: Request, act: Callable[[], Result]) -> Result:
    return await intake.run(request, context_of(request).services.capacity.batches, act)


async def keep_file(request: Request) -> str:
    """Store the request's file, and give its id."""
    services, upload = context_of(request).services, intake.upload_of(request)
    upload.body, upload.query = await intake.receive(request), []

    def act() -> str:
        if not (payload := payload_of(services, upload)).file:
            raise InvalidError("empty_table", "The file is empty.")
        digest = payload.sha256()
        last_checkpoint()
        with services.database.writing() as connection:
            pieces = blocks(BytesIO(upload.body))
            return uploads.add(connection, digest, upload.without_body(), pieces)

    return await run(request, act)


def kept_file(services: Services, upload_id: str) -> Upload:
    """Its `query` has the options of its last fit."""
    with services.database.reading() as connection:
        stored = uploads.request_of(connection, upload_id)
    upload = Upload.stored(stored, blobs.pieces(services.database, upload_id))
    with services.database.reading() as connection:
        uploads.request_of(connection, upload_id)  # If it went meanwhile, pieces are missing.
    return upload


def payload_of(services: Services, upload: Upload) -> Payload:
    bare = msgspec.structs.replace(upload, query=[])
    return open_upload(bare, FileOptions, services.settings.max_body_bytes)[1]


def message_of(error: RidgelineError, is_fitting: bool = False) -> tuple[Message, int]:
    """With the page's status."""
    problem = problem_of(error)
    return of_problem(problem, is_fitting), problem.status
