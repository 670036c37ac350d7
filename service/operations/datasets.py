"""Stored and registered tables."""

import hashlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from uuid import uuid4

import msgspec

from ridgeline.schemas.resources import Dataset, DatasetColumn, DatasetPage
from service.datasets.contents import Contents
from service.datasets.conversion import to_parquet, write_tables
from service.datasets.dask import DaskMapper
from service.datasets.locations import Stamp, open_part, permitted, stamp_parts
from service.datasets.parts import PartsSource, survey
from service.errors import ConflictError, InvalidError, NotFoundError, UnreadableError
from service.formats.arrow.tables import reading
from service.formats.blocks import blocks
from service.formats.files import Format
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.operations.dataset_files import install, local_copy, path_of, scratch
from service.operations.describe import moment, next_offset
from service.operations.outcome import Committed, Recorder, as_json
from service.operations.services import Services
from service.origin import Origin, Spelling
from service.runtime.threads import parallel_map
from service.runtime.work import last_checkpoint, memory_scope
from service.storage import blobs, datasets


class Manifest(msgspec.Struct, frozen=True):
    contents: Contents
    # For a registered dataset: where it lies, and what its files looked like.
    uri: str | None = None
    stamps: list[Stamp] = []
    # Of the file as it was uploaded, or of the registered parts one after another.
    sha256: str | None = None
    file_name: str | None = None


def store_file(
    services: Services,
    upload: Path,
    kind: Format,
    hints: Hints,
    file_name: str | None,
    record: Recorder | None,
) -> Committed:
    """`upload` lies in a scratch folder."""
    parquet, digest = upload.with_name("table.parquet"), _sha256([str(upload)])
    with memory_scope():
        notes = to_parquet(upload, kind, hints, parquet)
    return _store(services, parquet, *notes, digest, file_name, record)


def store_or_register(
    services: Services, uri: str | None, payload: Payload, record: Recorder | None
) -> Committed:
    if uri is not None:
        if payload:
            raise InvalidError("invalid_body", "Give `uri` or a table, not both.")
        return _register(services, uri, record)
    with scratch(services) as folder:
        hints, parquet = Hints(services.settings.max_body_bytes), Path(folder, "table.parquet")
        with memory_scope():
            notes = write_tables(
                [payload.table(hints, "y" if "y" in payload.fields else None)], parquet
            )
        return _store(services, parquet, *notes, payload.sha256(), None, record)


def manifest_of(services: Services, dataset_id: str) -> Manifest:
    with services.database.reading() as connection:
        return _manifest(datasets.find(connection, dataset_id))


def open_dataset(services: Services, dataset_id: str, hints: Hints) -> PartsSource:
    manifest = manifest_of(services, dataset_id)
    scheduler = services.settings.dask_scheduler
    mapper = DaskMapper(scheduler) if scheduler else parallel_map
    if manifest.uri is None:
        path = local_copy(services, dataset_id)
        return PartsSource(str(path), manifest.contents, hints, partial(_verify_copy, path), mapper)
    verify = partial(_verify, manifest.uri, manifest.stamps, services.settings.data_roots)
    verify()
    return PartsSource(manifest.uri, manifest.contents, hints, verify, mapper)


def read(services: Services, dataset_id: str) -> Dataset:
    with services.database.reading() as connection:
        return _described(datasets.find(connection, dataset_id))


def page(services: Services, limit: int, offset: int) -> DatasetPage:
    with services.database.reading() as connection:
        entries, total = datasets.page(connection, limit, offset)
    return DatasetPage(
        datasets=list(map(_described, entries)),
        total=total,
        next_offset=next_offset(offset, limit, total),
    )


def delete(services: Services, dataset_id: str) -> None:
    """Only a copy of our own is ever removed; a registered dataset has none."""
    services.database.deleting(lambda connection: datasets.remove(connection, dataset_id))
    path_of(services, dataset_id).unlink(missing_ok=True)


def _store(
    services: Services,
    parquet: Path,
    spelling: Spelling,
    origin: Origin,
    digest: str,
    file_name: str | None,
    record: Recorder | None,
) -> Committed:
    contents = Contents.of(str(parquet), [""], spelling, origin)
    contents = survey(str(parquet), contents, Hints(services.settings.max_body_bytes))
    dataset_id = f"d_{uuid4().hex}"
    install(parquet, path_of(services, dataset_id))
    return _add(
        services, dataset_id, Manifest(contents, sha256=digest, file_name=file_name), record
    )


def _register(services: Services, given: str, record: Recorder | None) -> Committed:
    roots = services.settings.data_roots
    uri = permitted(given, roots)
    stamps, others = stamp_parts(uri, roots)
    paths = [stamp.uri.removeprefix(uri) for stamp in stamps]
    try:
        contents = survey(
            uri,
            Contents.of(uri, paths, Spelling(), Origin(skipped_files=others[:20])),
            Hints(services.settings.max_body_bytes),
        )
    except UnreadableError as error:
        # The request itself was readable; what it points at is wrong.
        raise InvalidError(error.code, error.detail) from None
    digest, name = _sha256(stamp.uri for stamp in stamps), uri.rstrip("/").rpartition("/")[2]
    return _add(services, f"d_{uuid4().hex}", Manifest(contents, uri, stamps, digest, name), record)


def _sha256(uris: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for uri in uris:
        with reading("The dataset"), open_part(uri) as file:
            for block in blocks(file):
                digest.update(block)
    return digest.hexdigest()


def _verify_copy(path: Path) -> None:
    if not path.exists():
        raise NotFoundError("dataset_not_found", "The dataset was deleted while it was in use.")


def _verify(uri: str, stamps: list[Stamp], roots: list[str]) -> None:
    if stamp_parts(permitted(uri, roots), roots)[0] != stamps:
        raise ConflictError(
            "dataset_changed",
            "The dataset's files have changed since it was registered. Register it again.",
        )


def _add(
    services: Services, dataset_id: str, manifest: Manifest, record: Recorder | None
) -> Committed:
    path = path_of(services, dataset_id)
    try:
        last_checkpoint()
        with services.database.writing() as connection:
            if manifest.uri is None and services.database.is_shared:
                # Other replicas may share nothing with this one but the database.
                with path.open("rb") as file:
                    blobs.add(connection, dataset_id, blocks(file))
            entry = datasets.add(connection, dataset_id, msgspec.json.encode(manifest))
            committed = Committed(as_json(_described(entry)), dataset_id=dataset_id)
            if record is not None:
                record(connection, committed)
            return committed
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _manifest(entry: datasets.Entry) -> Manifest:
    return msgspec.json.decode(entry.manifest, type=Manifest)


def _described(entry: datasets.Entry) -> Dataset:
    manifest = _manifest(entry)
    contents = manifest.contents
    return Dataset(
        dataset_id=entry.id,
        created_at=moment(entry.created_at),
        uri=manifest.uri,
        n_rows=contents.n_rows,
        n_parts=len(contents.parts),
        columns=[DatasetColumn(name=name, type=kind) for name, kind in contents.kinds.items()],
    )
