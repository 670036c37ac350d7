"""What an operation worked out, and committing it together with whatever records it."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from pydantic import BaseModel
from sqlalchemy import Connection

from service.operations import describe
from service.operations.services import Services
from service.regression.model import Model
from service.schemas import models as replies
from service.storage import document, models
from service.work import checkpoint


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    location: str | None = None
    media_type: str = "application/json"


# Called inside the transaction that stores the model. Raising there stores nothing.
Recorder = Callable[[Connection, Answer], None]


@dataclass(frozen=True)
class Outcome:
    status: int
    # Makes the reply, given the stored model's own.
    reply: Callable[[replies.Model | None], BaseModel]
    model: Model | None = None
    name: str | None = None


def stored(model: Model, name: str | None) -> Outcome:
    def reply(described: replies.Model | None) -> BaseModel:
        assert described is not None
        return described

    return Outcome(201, reply, model, name)


def commit(services: Services, outcome: Outcome, record: Recorder | None) -> Answer:
    checkpoint()
    model = outcome.model
    if model is None and record is None:
        return Answer(outcome.status, as_json(outcome.reply(None)))
    stored_as = None if model is None else (_summary(model), document.dump(model))
    with services.database.writing() as connection:
        described = location = None
        if model is not None and stored_as is not None:
            label = models.add(connection, outcome.name, *stored_as)
            described, location = describe.describe(model, label), f"/models/{label.model_id}"
        answer = Answer(outcome.status, as_json(outcome.reply(described)), location)
        if record is not None:
            record(connection, answer)
    if outcome.name is not None:
        services.registry.forget_references()
    return answer


def as_json(reply: BaseModel) -> bytes:
    return reply.__pydantic_serializer__.to_json(reply)


def _summary(model: Model) -> bytes:
    """What a list shows, so that listing never loads a model."""
    return msgspec.json.encode(
        {
            "method": model.method,
            "alpha": model.alpha,
            "target": model.target,
            "n_terms": len(model.slopes),
            "metrics": describe.metrics(model).model_dump(),
            "finding_codes": [finding.code for finding in model.findings],
        }
    )
