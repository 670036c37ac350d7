"""Connections to SQLite or PostgreSQL. All that differs between the two is in this file."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from filelock import FileLock
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Table,
    create_engine,
    event,
    exc,
    literal_column,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

from service.errors import UnavailableError
from service.storage import tables

_RESERVE_BYTES = 1 << 20
_MIGRATION_LOCK = 0x5249444745
# Earlier versions are reported to corrupt a write-ahead log, rarely, with several writers.
_SAFE_WAL = sqlite3.sqlite_version_info >= (3, 51, 3)


class Database:
    def __init__(self, url: str | URL) -> None:
        self.url = make_url(url)
        self.is_shared = self.url.get_backend_name() != "sqlite"
        self.engine = _postgres(self.url) if self.is_shared else _sqlite(self.url)
        # SQLite's own waiting polls with growing pauses; threads of one process can queue instead.
        self._writer: AbstractContextManager[Any] = (
            nullcontext() if self.is_shared else threading.Lock()
        )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _translated(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends."""
        with _translated(), self._writer, self._writable() as connection:
            if not self.is_shared:
                # Taking the write lock late can fail after the reads that the write depends on.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def deleting(self, delete: Callable[[Connection], object]) -> None:
        """A transaction that frees space.

        SQLite needs some for its journal first, so some is kept.
        """
        try:
            with self.writing() as connection:
                delete(connection)
        except UnavailableError:
            if self.is_shared:
                raise
            try:
                with self.writing() as connection:
                    self._reserve.unlink(missing_ok=True)
                    # Or every freed page would be overwritten, and so go through the journal.
                    wipes = connection.exec_driver_sql("PRAGMA secure_delete").scalar()
                    connection.exec_driver_sql("PRAGMA secure_delete = FAST")
                    try:
                        delete(connection)
                    finally:
                        connection.exec_driver_sql(f"PRAGMA secure_delete = {wipes}")
            finally:
                self._keep_reserve()

    def migrate(self) -> None:
        """Bring the schema up to date, one process at a time."""
        config = Config()
        location = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", location.replace("%", "%%"))
        lock = nullcontext() if self.is_shared else FileLock(f"{self.url.database}.lock")
        with lock, self.writing() as connection:
            if self.is_shared:
                connection.execute(
                    text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK}
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        if not self.is_shared:
            self._keep_reserve()

    def ping(self) -> None:
        with _translated(), self._writable() as connection:
            connection.execute(select(tables.names.c.name).limit(1))

    def _writable(self) -> Connection:
        """After a failover, the pool's connections may lead to a server that only reads."""
        for _ in range(2):
            connection = self.engine.connect()
            with ExitStack() as on_failure:
                on_failure.enter_context(connection)
                if (
                    not self.is_shared
                    or connection.scalar(text("SHOW transaction_read_only")) == "off"
                ):
                    on_failure.pop_all()
                    return connection
            self.engine.dispose()
        raise UnavailableError(
            "storage_unavailable", "The database is read-only. Try again shortly."
        )

    @property
    def _reserve(self) -> Path:
        return Path(f"{self.url.database}.reserve")

    def _keep_reserve(self) -> None:
        with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
            file.write(bytes(max(0, _RESERVE_BYTES - file.tell())))


def now(connection: Connection) -> ColumnElement[float]:
    """The database's clock, which every replica shares."""
    if connection.dialect.name == "sqlite":
        return literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
    return literal_column("extract(epoch from clock_timestamp())::float8", Double)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _postgres(url: URL) -> Engine:
    # The timeouts turn a server that has vanished into an error, where TCP alone would hang.
    patience = {
        "connect_timeout": 3,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
    }
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        # PgBouncer may hand each transaction another connection, which has nothing prepared.
        connect_args={"prepare_threshold": None}
        | {key: patience[key] for key in patience.keys() - url.query},
        pool_pre_ping=True,
        pool_timeout=10,
        hide_parameters=True,
    )


def _sqlite(url: URL) -> Engine:
    engine = create_engine(
        url, connect_args={"timeout": 30, "isolation_level": None}, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute(f"PRAGMA journal_mode = {'WAL' if _SAFE_WAL else 'TRUNCATE'}")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
        raise UnavailableError(
            "storage_unavailable",
            "The database does not answer, or its disk is full. Try again shortly.",
        ) from error
    except exc.DatabaseError as error:
        if type(error) is not exc.DatabaseError:
            raise
        raise UnavailableError(
            "storage_unavailable", "The database's file is damaged. Restore it from a backup."
        ) from error
