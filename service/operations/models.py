"""Listing, reading, deleting, aliasing, exporting and importing models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ridgeline.schemas import models as replies
from service.formats.json.body import python_size, split_fields
from service.model.model import Provenance
from service.model.validation import validate_model
from service.operations import describe
from service.operations.outcome import Outcome, stored
from service.operations.services import Services
from service.runtime.work import claim_memory
from service.storage import document, models, summary, uploads
from service.views.report import report_page


class Versions(NamedTuple):
    """Of one name: how many there are, and the newest and those with an alias."""

    total: int
    shown: list[replies.ModelEntry]


def page(services: Services, name: str | None, limit: int, offset: int) -> replies.ModelPage:
    with services.database.reading() as connection:
        entries = list(map(_described, models.entries(connection, name, limit, offset)))
        total = models.count(connection, name)
    return replies.ModelPage(
        models=entries, total=total, next_offset=describe.next_offset(offset, limit, total)
    )


def read(services: Services, reference: str) -> replies.Model:
    loaded = services.registry.get(reference, fresh=True)
    return describe.describe(loaded.predictor.model, loaded.label)


def search(services: Services, words: str, limit: int, offset: int) -> tuple[list[Versions], int]:
    """The names, newest first, of which some version has all the words; and how many there are."""
    wanted, found = words.casefold().split(), dict[str, list[models.Entry]]()
    with services.database.reading() as connection:
        for entry in models.entries(connection):
            found.setdefault(entry.label.name or entry.label.model_id, []).append(entry)

    def has_words(entry: models.Entry) -> bool:
        kept, label = summary.load(entry.summary), entry.label
        known = (label.name or label.model_id, kept.target, kept.file_name or "", *entry.aliases)
        return all(word in " ".join(known).casefold() for word in wanted)

    groups = [each for each in found.values() if not wanted or any(map(has_words, each))]
    return [
        Versions(
            len(each), [_described(entry) for entry in each if entry is each[0] or entry.aliases]
        )
        for each in groups[offset : offset + limit]
    ], len(groups)


def report(services: Services, reference: str, **frame: Any) -> str:
    """With a `frame`, it is one of the pages, and can refit from a file that is still kept."""
    loaded = services.registry.get(reference, fresh=True)
    model = loaded.predictor.model
    if frame:
        frame["upload"] = upload_behind(services, model.provenance)
    return report_page(model, describe.describe(model, loaded.label), **frame)


def upload_behind(services: Services, made: Provenance | replies.Provenance | None) -> str | None:
    if made is None or made.data_sha256 is None:
        return None
    with services.database.reading() as connection:
        return uploads.newest_with(connection, made.data_sha256)


def aliases_of(services: Services, name: str | None) -> dict[str, int]:
    """The version that each points at."""
    with services.database.reading() as connection:
        return models.aliases_of(connection, name) if name else {}


def delete(services: Services, reference: str, with_aliases: Sequence[str] = ()) -> None:
    services.database.deleting(
        lambda connection: models.remove(connection, reference, with_aliases)
    )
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


def _described(entry: models.Entry) -> replies.ModelEntry:
    return describe.list_entry(entry.label, summary.load(entry.summary), entry.aliases)
