"""The job queue. A worker leases a row and keeps renewing it; a lapsed lease frees the job."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from service.errors import NotFoundError
from service.storage import blobs
from service.storage.database import now
from service.storage.tables import jobs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_UNFINISHED = jobs.c.status.in_(["queued", "running"])


class Job(NamedTuple):
    id: str
    operation: str
    status: Status
    progress: float
    attempts: int
    created_at: float
    finished_at: float | None
    outcome: bytes | None


class Lease(NamedTuple):
    id: str
    lease: str
    operation: str
    attempts: int
    request: bytes


def add(connection: Connection, operation: str, request: bytes, body: Iterable[bytes]) -> str:
    job_id = f"j_{uuid4().hex}"
    connection.execute(
        insert(jobs).values(
            id=job_id, operation=operation, status="queued", progress=0, attempts=0,
            created_at=now(connection), leased_until=0, request=request,
        )
    )  # fmt: skip
    blobs.add(connection, job_id, body)
    return job_id


def find(connection: Connection, job_id: str) -> Job:
    query = select(*jobs.c[Job._fields]).where(jobs.c.id == job_id)
    row = connection.execute(query).first() if job_id.isidentifier() else None
    if row is None:
        raise NotFoundError("job_not_found", "There is no such job. Finished jobs expire.")
    return Job(*row)


def count_unfinished(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(_UNFINISHED)).scalar_one()


def any_available(connection: Connection) -> bool:
    return connection.scalar(select(jobs.c.id).where(_available(connection)).limit(1)) is not None


def lease_next(connection: Connection, seconds: float) -> Lease | None:
    oldest = select(jobs.c.id).where(_available(connection)).order_by(jobs.c.created_at).limit(1)
    job_id = connection.scalar(oldest.with_for_update(skip_locked=True))
    if job_id is None:
        return None
    taken = (
        update(jobs)
        .where(jobs.c.id == job_id)
        .values(
            status="running",
            lease=uuid4().hex,
            leased_until=now(connection) + seconds,
            attempts=jobs.c.attempts + 1,
        )
    )
    return Lease(*connection.execute(taken.returning(*jobs.c[Lease._fields])).one())


def renew(connection: Connection, lease: Lease, seconds: float, progress: float) -> bool:
    """False if the job was cancelled, or has passed to another worker."""
    return _change(
        connection, _held(lease), leased_until=now(connection) + seconds, progress=progress
    )


def hand_back(connection: Connection, lease: Lease, delay: float, counts: bool) -> None:
    """To be tried again after `delay`. `counts` says whether this attempt does."""
    retry = {"leased_until": now(connection) + delay, "attempts": lease.attempts - (not counts)}
    _change(connection, _held(lease), status="queued", progress=0, **retry)


def finish(connection: Connection, lease: Lease, status: Status, outcome: bytes) -> bool:
    progress = 1 if status == "succeeded" else jobs.c.progress
    return _end(
        connection, lease.id, _held(lease), status=status, outcome=outcome, progress=progress
    )


def cancel(connection: Connection, job_id: str) -> None:
    _end(connection, job_id, (jobs.c.id == job_id) & _UNFINISHED, status="cancelled")


def expire(connection: Connection, seconds: float) -> None:
    connection.execute(delete(jobs).where(jobs.c.finished_at < now(connection) - seconds))


def _end(connection: Connection, job_id: str, which: ColumnElement[bool], **values: Any) -> bool:
    ended = _change(connection, which, finished_at=now(connection), request=b"", **values)
    if ended:
        blobs.remove(connection, job_id)
    return ended


def _change(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    return connection.execute(update(jobs).where(which).values(**values)).rowcount > 0


def _held(lease: Lease) -> ColumnElement[bool]:
    return (jobs.c.id == lease.id) & (jobs.c.lease == lease.lease) & (jobs.c.status == "running")


def _available(connection: Connection) -> ColumnElement[bool]:
    return _UNFINISHED & (jobs.c.leased_until <= now(connection))
