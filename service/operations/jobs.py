"""Accepting, reading and cancelling jobs. service/jobs runs them."""

from io import BytesIO

import msgspec

from ridgeline.schemas.resources import Accepted, Job
from service.errors import BusyError
from service.formats.blocks import blocks
from service.operations.describe import moment
from service.operations.outcome import Committed, Recorder, as_json
from service.operations.services import Services
from service.runtime.work import last_checkpoint
from service.storage import jobs


def submit(
    services: Services, name: str, request: bytes, body: bytes, record: Recorder | None
) -> Committed:
    """`request` is whatever the runner needs, beside the body, to run operation `name`."""
    last_checkpoint()
    with services.database.writing() as connection:
        if jobs.count_unfinished(connection) >= services.settings.max_queued_jobs:
            raise BusyError("too_many_jobs", "Too many jobs are waiting. Try again shortly.")
        job_id = jobs.add(connection, name, request, blocks(BytesIO(body)))
        committed = Committed(as_json(Accepted(job_id=job_id)), job_id=job_id)
        if record is not None:
            record(connection, committed)
    return committed


def read(services: Services, job_id: str) -> bytes:
    with services.database.reading() as connection:
        job = jobs.find(connection, job_id)
    reply = Job(
        job_id=job.id,
        operation=job.operation,
        status=job.status,
        progress=job.progress,
        attempts=job.attempts,
        created_at=moment(job.created_at),
        finished_at=None if job.finished_at is None else moment(job.finished_at),
        result=None,
        error=None,
    ).model_dump(mode="json")
    if job.outcome is not None:
        # Already JSON, and possibly large.
        reply["result" if job.status == "succeeded" else "error"] = msgspec.Raw(job.outcome)
    return msgspec.json.encode(reply)


def cancel(services: Services, job_id: str) -> bytes:
    """A job that has already ended stays as it is."""
    services.database.deleting(
        lambda connection: jobs.cancel(connection, jobs.find(connection, job_id).id)
    )
    return read(services, job_id)
