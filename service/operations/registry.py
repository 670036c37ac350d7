"""Models by reference, with the recently used ones kept ready to predict."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

from service.model.prediction import Predictor
from service.storage import document, models
from service.storage.database import Database
from service.storage.models import Label

# How long a reference is trusted, which is how late another replica's change can show here.
_FRESH_SECONDS = 0.5
_MAX_REFERENCES = 10_000
# A loaded model takes about this much beyond its document's size.
_OVERHEAD_BYTES = 20_000


@dataclass(frozen=True, slots=True)
class LoadedModel:
    label: Label
    predictor: Predictor
    size: int


class Registry:
    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database, self._max_bytes = database, max_bytes
        self._references: dict[str, tuple[str, float]] = {}
        self._loaded: OrderedDict[str, LoadedModel] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def ready(self, reference: str) -> LoadedModel | None:
        """The model, if it can be had without asking the database."""
        model_id, fresh_until = self._references.get(reference, ("", 0.0))
        return self._loaded.get(model_id) if time.monotonic() < fresh_until else None

    def get(self, reference: str, fresh: bool = False) -> LoadedModel:
        if not fresh and (loaded := self.ready(reference)):
            return loaded
        # If references are forgotten meanwhile, this answer goes into the discarded table.
        references, asked_at = self._references, time.monotonic()
        with self._database.reading() as connection:
            label = models.resolve(connection, reference)
            loaded = self._loaded.get(label.model_id)
            stored = b"" if loaded else models.document(connection, label.model_id)
        loaded = loaded or LoadedModel(
            label, Predictor(document.load(stored)), 2 * len(stored) + _OVERHEAD_BYTES
        )
        self._keep(loaded)
        if len(references) > _MAX_REFERENCES:
            references.clear()
        references[reference] = label.model_id, asked_at + _FRESH_SECONDS
        return loaded

    def forget_references(self) -> None:
        """After a change in this process, so that its caller sees it at once."""
        self._references = {}

    def _keep(self, loaded: LoadedModel) -> None:
        with self._lock:
            if loaded.label.model_id not in self._loaded:
                self._bytes += loaded.size
                self._loaded[loaded.label.model_id] = loaded
            self._loaded.move_to_end(loaded.label.model_id)
            while self._bytes > self._max_bytes and len(self._loaded) > 1:
                self._bytes -= self._loaded.popitem(last=False)[1].size
