"""The parts that every operation is handed."""

from dataclasses import dataclass

from sqlalchemy import URL

from service.operations.registry import Registry
from service.runtime.capacity import Capacity
from service.settings import Settings
from service.storage.database import Database


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    registry: Registry
    capacity: Capacity

    @classmethod
    def of(cls, settings: Settings) -> "Services":
        local = URL.create("sqlite", database=str(settings.data_dir / "ridgeline.db"))
        database = Database(settings.database_url or local)
        memory = settings.max_memory_bytes // settings.workers
        capacity = Capacity(settings.max_running_fits, settings.max_waiting_fits, memory)
        return cls(settings, database, Registry(database, settings.model_cache_bytes), capacity)

    def start(self) -> None:
        self.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database.migrate()

    def stop(self) -> None:
        self.capacity.stop()
        self.database.engine.dispose()
