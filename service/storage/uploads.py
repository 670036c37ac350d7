"""Files that came through the pages, kept for a while so that they are sent only once."""

from collections.abc import Iterable
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select, update

from service.errors import NotFoundError
from service.storage import blobs
from service.storage.database import now
from service.storage.tables import uploads


def add(connection: Connection, sha256: str, request: bytes, body: Iterable[bytes]) -> str:
    upload_id = f"u_{uuid4().hex}"
    row = {"id": upload_id, "created_at": now(connection), "sha256": sha256, "request": request}
    connection.execute(insert(uploads).values(row))
    blobs.add(connection, upload_id, body)
    return upload_id


def request_of(connection: Connection, upload_id: str) -> bytes:
    query = select(uploads.c.request).where(uploads.c.id == upload_id)
    if (found := connection.scalar(query) if upload_id.isidentifier() else None) is None:
        raise NotFoundError("upload_not_found", "That file is no longer kept. Upload it again.")
    return bytes(found)


def set_request(connection: Connection, upload_id: str, request: bytes) -> None:
    connection.execute(update(uploads).where(uploads.c.id == upload_id).values(request=request))


def newest_with(connection: Connection, sha256: str) -> str | None:
    query = select(uploads.c.id).where(uploads.c.sha256 == sha256)
    return connection.scalars(query.order_by(uploads.c.created_at.desc()).limit(1)).first()


def remove(connection: Connection, upload_id: str) -> None:
    request_of(connection, upload_id)
    connection.execute(delete(uploads).where(uploads.c.id == upload_id))
    blobs.remove(connection, upload_id)


def expire(connection: Connection, seconds: float) -> None:
    old = delete(uploads).where(uploads.c.created_at < now(connection) - seconds)
    for upload_id in connection.scalars(old.returning(uploads.c.id)).all():
        blobs.remove(connection, upload_id)
