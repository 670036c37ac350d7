"""Replies kept under an Idempotency-Key, so that a retry gets the first answer again."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, select

from service.storage.database import now, upsert
from service.storage.tables import receipts


class Receipt(NamedTuple):
    fingerprint: str
    status: int
    location: str | None
    body: bytes


def find(connection: Connection, key: str) -> Receipt | None:
    row = connection.execute(
        select(*receipts.c[Receipt._fields]).where(receipts.c.key == key)
    ).first()
    return None if row is None else Receipt(*row)


def add(connection: Connection, key: str, receipt: Receipt) -> bool:
    """False if another request has taken the key."""
    statement = upsert(connection, receipts).values(
        key=key, created_at=now(connection), **receipt._asdict()
    )
    return (
        connection.scalar(statement.on_conflict_do_nothing().returning(receipts.c.key)) is not None
    )


def expire(connection: Connection, seconds: float) -> None:
    connection.execute(delete(receipts).where(receipts.c.created_at < now(connection) - seconds))
