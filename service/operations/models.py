"""Listing, reading, deleting, aliasing, exporting and importing models."""

import msgspec

from service.formats.json_body import split_fields
from service.operations import describe
from service.operations.outcome import Outcome, stored
from service.operations.services import Services
from service.operations.submission import Upload, inflated, options_from_text
from service.regression.soundness import check_sound
from service.report.pages import report_page
from service.schemas import models as replies
from service.schemas.options import NameOptions
from service.storage import document, models
from service.work import claim_memory


def page(services: Services, name: str | None, limit: int, offset: int) -> replies.ModelPage:
    with services.database.reading() as connection:
        rows, total = models.page(connection, name, limit, offset)
    entries = [
        replies.ModelEntry(
            model_id=label.model_id,
            name=label.name,
            version=label.version,
            created_at=describe.moment(label.created_at),
            aliases=aliases,
            **msgspec.json.decode(summary),
        )
        for label, summary, aliases in rows
    ]
    return replies.ModelPage(
        models=entries, total=total, next_offset=describe.next_offset(offset, limit, total)
    )


def read(services: Services, reference: str) -> replies.Model:
    served = services.registry.get(reference, fresh=True)
    return describe.describe(served.predictor.model, served.label)


def report(services: Services, reference: str) -> str:
    served = services.registry.get(reference, fresh=True)
    model = served.predictor.model
    return report_page(model, describe.describe(model, served.label).model_dump())


def delete(services: Services, reference: str) -> None:
    with services.database.writing() as connection:
        models.remove(connection, reference)
    services.registry.forget_references()


def set_alias(services: Services, name: str, alias: str, version: int) -> replies.Alias:
    with services.database.writing() as connection:
        label = models.set_alias(connection, name, alias, version)
    services.registry.forget_references()
    return replies.Alias(model_id=label.model_id, name=name, version=version, alias=alias)


def delete_alias(services: Services, name: str, alias: str) -> None:
    with services.database.writing() as connection:
        models.remove_alias(connection, name, alias)
    services.registry.forget_references()


def export(services: Services, reference: str) -> bytes:
    with services.database.reading() as connection:
        return models.document(connection, models.resolve(connection, reference).model_id)


def import_model(services: Services, upload: Upload) -> Outcome:
    name = options_from_text(upload.query, NameOptions).name
    body = (
        inflated(upload.body, services.settings.max_body_bytes)
        if upload.is_compressed
        else upload.body
    )
    claim_memory(16 * len(body))
    split_fields(body)  # Tells what is not JSON from what is not a model.
    model = document.load(body)
    check_sound(model)
    return stored(model, name)
