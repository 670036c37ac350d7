"""Large byte strings in pieces, so that neither side has to hold one whole."""

from collections.abc import Iterable, Iterator
from itertools import count

from sqlalchemy import Connection, delete, insert, select

from service.storage.database import Database
from service.storage.tables import blobs


def add(connection: Connection, owner: str, pieces: Iterable[bytes]) -> None:
    for position, data in enumerate(pieces):
        connection.execute(insert(blobs), {"owner": owner, "position": position, "data": data})


def pieces(database: Database, owner: str) -> Iterator[bytes]:
    for position in count():
        with database.reading() as connection:
            data = connection.scalar(
                select(blobs.c.data).where(blobs.c.owner == owner, blobs.c.position == position)
            )
        if data is None:
            return
        yield data


def remove(connection: Connection, owner: str) -> None:
    connection.execute(delete(blobs).where(blobs.c.owner == owner))
