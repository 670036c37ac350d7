"""Stored models, their names, versions and aliases."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, Select, delete, func, insert, select

from service.errors import ConflictError, NotFoundError, listed, shown
from service.storage.database import now, upsert
from service.storage.tables import aliases, models, names

_REFERENCE = re.compile(r"([\w.-]{1,100})(?::(\d{1,9})|@([\w.-]{1,100}))?", re.ASCII)
_LABEL = (models.c.id, models.c.name, models.c.version, models.c.created_at)


@dataclass(frozen=True)
class Label:
    model_id: str
    name: str | None
    version: int | None
    created_at: float


class Entry(NamedTuple):
    label: Label
    summary: bytes
    aliases: list[str]


def add(connection: Connection, name: str | None, summary: bytes, document: bytes) -> Label:
    version = None
    if name is not None:
        # The counter's row stays locked until the commit, so versions have no gaps or repeats.
        counted = upsert(connection, names).values(name=name, last_version=1)
        version = connection.scalar(
            counted.on_conflict_do_update(
                index_elements=["name"], set_={"last_version": names.c.last_version + 1}
            ).returning(names.c.last_version)
        )
    # The prefix keeps ids apart from names, which cannot have it.
    model_id, created_at = (
        f"m_{uuid4().hex}",
        connection.execute(select(now(connection))).scalar_one(),
    )
    row = {"id": model_id, "name": name, "version": version, "created_at": created_at}
    connection.execute(insert(models), row | {"summary": summary, "document": document})
    return Label(model_id, name, version, created_at)


def resolve(connection: Connection, reference: str, lock: bool = False) -> Label:
    """An id, `name` for the newest version, `name:3`, or `name@alias`."""
    query = _query(reference)
    if query is not None and lock:
        query = query.with_for_update(of=models)
    row = None if query is None else connection.execute(query).first()
    if row is None:
        raise _not_found(reference)
    return Label(*row)


def document(connection: Connection, model_id: str) -> bytes:
    found = connection.scalar(select(models.c.document).where(models.c.id == model_id))
    if found is None:
        raise _not_found(model_id)
    return bytes(found)


def entries(
    connection: Connection, name: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Entry]:
    """Newest first."""
    query = select(*_LABEL, models.c.summary).where(*_named(name)).limit(limit).offset(offset)
    newest = query.order_by(models.c.created_at.desc(), models.c.version.desc(), models.c.id)
    pointing = defaultdict(list)
    for model_id, alias in connection.execute(select(aliases.c.model_id, aliases.c.alias)):
        pointing[model_id].append(alias)
    return [
        Entry(Label(*row[:-1]), row.summary, sorted(pointing[row.id]))
        for row in connection.execute(newest)
    ]


def count(connection: Connection, name: str | None) -> int:
    query = select(func.count()).select_from(models).where(*_named(name))
    return connection.execute(query).scalar_one()


def aliases_of(connection: Connection, name: str) -> dict[str, int]:
    query = select(aliases.c.alias, models.c.version).join(models).where(aliases.c.name == name)
    return {row.alias: row.version for row in connection.execute(query)}


def remove(connection: Connection, reference: str, with_aliases: Sequence[str]) -> None:
    label = resolve(connection, reference, lock=True)
    model_id, versions = label.model_id, select(func.count()).where(models.c.name == reference)
    # Or a retry would delete a second version.
    if reference == label.name and connection.execute(versions).scalar_one() > 1:
        raise ConflictError(
            "ambiguous_version",
            f"{shown(reference)} has several versions. Name one, as in "
            f"{reference}:{label.version}.",
        )
    own = aliases.c.model_id == model_id
    if with_aliases:
        connection.execute(delete(aliases).where(own, aliases.c.alias.in_(with_aliases)))
    if pointing := connection.scalars(select(aliases.c.alias).where(own)).all():
        raise ConflictError(
            "model_in_use",
            f"The alias {listed(pointing)} points at this version. Move or delete it first.",
        )
    connection.execute(delete(models).where(models.c.id == model_id))


def set_alias(connection: Connection, name: str, alias: str, version: int) -> Label:
    label = resolve(connection, f"{name}:{version}", lock=True)
    statement = upsert(connection, aliases).values(name=name, alias=alias, model_id=label.model_id)
    connection.execute(
        statement.on_conflict_do_update(
            index_elements=["name", "alias"], set_={"model_id": label.model_id}
        )
    )
    return label


def remove_alias(connection: Connection, name: str, alias: str) -> None:
    if not connection.execute(
        delete(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
    ).rowcount:
        raise _not_found(f"{name}@{alias}")


def _named(name: str | None) -> list[ColumnElement[bool]]:
    return [] if name is None else [models.c.name == name]


def _query(reference: str) -> Select[str, str | None, int | None, float] | None:
    parts = _REFERENCE.fullmatch(reference)
    if parts is None:
        return None
    (name, version, alias), query = parts.groups(), select(*_LABEL)
    if alias is not None:
        return query.join(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
    if version is not None:
        return query.where(models.c.name == name, models.c.version == int(version))
    if re.fullmatch(r"m_[0-9a-f]{32}", name):
        return query.where(models.c.id == name)
    return query.where(models.c.name == name).order_by(models.c.version.desc()).limit(1)


def _not_found(reference: str) -> NotFoundError:
    return NotFoundError(
        "model_not_found", f"There is no model {shown(reference)}. GET /models lists them."
    )
