"""The browsers that are signed in, each known by a digest of its cookie and its key."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from service.storage.database import now
from service.storage.tables import sign_ins


def add(connection: Connection, digest: str, seconds: float) -> None:
    connection.execute(delete(sign_ins).where(sign_ins.c.expires_at < now(connection)))
    connection.execute(insert(sign_ins).values(digest=digest, expires_at=now(connection) + seconds))


def has_any(connection: Connection, digests: Sequence[str]) -> bool:
    query = select(sign_ins.c.digest).where(
        sign_ins.c.digest.in_(digests), sign_ins.c.expires_at > now(connection)
    )
    return connection.scalar(query) is not None


def remove(connection: Connection, digests: Sequence[str]) -> None:
    connection.execute(delete(sign_ins).where(sign_ins.c.digest.in_(digests)))
