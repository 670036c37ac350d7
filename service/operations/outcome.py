"""What an operation worked out, and committing it together with whatever records it."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import Connection

from ridgeline.schemas import models as replies
from service.model.model import Model
from service.operations import describe
from service.operations.services import Services
from service.runtime.work import claim_memory, last_checkpoint
from service.storage import document, models, summary

# In the stored document and the reply, as objects and as JSON.
_BYTES_A_TERM = 1_500


@dataclass(frozen=True)
class Committed:
    """A reply as JSON, and the model, job or dataset that was stored with it."""

    body: bytes
    model_id: str | None = None
    job_id: str | None = None
    dataset_id: str | None = None


# Called inside the transaction that stores the model. Raising there stores nothing.
Recorder = Callable[[Connection, Committed], None]


@dataclass(frozen=True)
class Outcome:
    # Makes the reply, given the stored model's own.
    reply: Callable[[replies.Model | None], BaseModel]
    model: Model | None = None
    name: str | None = None


def stored(model: Model, name: str | None) -> Outcome:
    def reply(described: replies.Model | None) -> BaseModel:
        assert described is not None
        return described

    return Outcome(reply, model, name)


def commit(services: Services, outcome: Outcome, record: Recorder | None) -> Committed:
    model = outcome.model
    claim_memory(
        _BYTES_A_TERM * len(model.additive.values if model.additive else model.slopes)
        if model
        else 0
    )
    last_checkpoint()
    if model is None and record is None:
        return Committed(as_json(outcome.reply(None)))
    stored_as = None if model is None else (summary.dump(model), document.dump(model))
    with services.database.writing() as connection:
        described = model_id = None
        if model is not None and stored_as is not None:
            label = models.add(connection, outcome.name, *stored_as)
            described, model_id = describe.describe(model, label), label.model_id
        committed = Committed(as_json(outcome.reply(described)), model_id)
        if record is not None:
            record(connection, committed)
    if outcome.name is not None:
        services.registry.forget_references()
    return committed


def as_json(reply: BaseModel) -> bytes:
    return reply.__pydantic_serializer__.to_json(reply)
