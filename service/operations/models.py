"""Listing, reading, deleting, aliasing, exporting and importing models."""

from ridgeline.schemas import models as replies
from service.formats.json.body import python_size, split_fields
from service.model.validation import validate_model
from service.operations import describe
from service.operations.outcome import Outcome, stored
from service.operations.services import Services
from service.report.pages import report_page
from service.runtime.work import claim_memory
from service.storage import document, models, summary


def page(services: Services, name: str | None, limit: int, offset: int) -> replies.ModelPage:
    with services.database.reading() as connection:
        rows, total = models.page(connection, name, limit, offset)
    entries = [
        describe.list_entry(label, summary.load(kept), aliases) for label, kept, aliases in rows
    ]
    return replies.ModelPage(
        models=entries, total=total, next_offset=describe.next_offset(offset, limit, total)
    )


def read(services: Services, reference: str) -> replies.Model:
    loaded = services.registry.get(reference, fresh=True)
    return describe.describe(loaded.predictor.model, loaded.label)


def report(services: Services, reference: str) -> str:
    loaded = services.registry.get(reference, fresh=True)
    model = loaded.predictor.model
    return report_page(model, describe.describe(model, loaded.label).model_dump())


def delete(services: Services, reference: str) -> None:
    services.database.deleting(lambda connection: models.remove(connection, reference))
    services.registry.forget_references()


def set_alias(services: Services, name: str, alias: str, version: int) -> replies.Alias:
    with services.database.writing() as connection:
        label = models.set_alias(connection, name, alias, version)
    services.registry.forget_references()
    return replies.Alias(model_id=label.model_id, name=name, version=version, alias=alias)


def delete_alias(services: Services, name: str, alias: str) -> None:
    services.database.deleting(lambda connection: models.remove_alias(connection, name, alias))
    services.registry.forget_references()


def export(services: Services, reference: str) -> bytes:
    with services.database.reading() as connection:
        return models.document(connection, models.resolve(connection, reference).model_id)


def export_sql(services: Services, reference: str, dialect: str, table: str | None) -> str:
    # SQLGlot takes a tenth of a second to import, and most processes never need it.
    from service.model.sql.statement import to_sql

    loaded = services.registry.get(reference, fresh=True)
    return to_sql(loaded.predictor, dialect, table or loaded.label.name or "data")


def import_model(body: bytes, name: str | None) -> Outcome:
    claim_memory(2 * python_size(body))
    split_fields(body)  # Tells what is not JSON from what is not a model.
    model = document.load(body)
    validate_model(model)
    return stored(model, name)
