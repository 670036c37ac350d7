"""The catalogue of stored datasets."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select

from service.errors import NotFoundError
from service.storage import blobs
from service.storage.database import now
from service.storage.tables import datasets


class Entry(NamedTuple):
    id: str
    created_at: float
    manifest: bytes


def add(connection: Connection, dataset_id: str, manifest: bytes) -> Entry:
    statement = insert(datasets).values(
        id=dataset_id, created_at=now(connection), manifest=manifest
    )
    return Entry(*connection.execute(statement.returning(*datasets.c)).one())


def find(connection: Connection, dataset_id: str) -> Entry:
    query = select(datasets).where(datasets.c.id == dataset_id)
    row = connection.execute(query).first() if dataset_id.isidentifier() else None
    if row is None:
        raise NotFoundError(
            "dataset_not_found", "There is no such dataset. GET /datasets lists them."
        )
    return Entry(*row)


def page(connection: Connection, limit: int, offset: int) -> tuple[list[Entry], int]:
    query = (
        select(datasets)
        .order_by(datasets.c.created_at.desc(), datasets.c.id)
        .limit(limit)
        .offset(offset)
    )
    total = connection.execute(select(func.count()).select_from(datasets)).scalar_one()
    return [Entry(*row) for row in connection.execute(query)], total


def ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(datasets.c.id)))


def remove(connection: Connection, dataset_id: str) -> None:
    connection.execute(delete(datasets).where(datasets.c.id == find(connection, dataset_id).id))
    blobs.remove(connection, dataset_id)
