"""Stored and registered tables."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import msgspec

from service.cluster.dask import DaskMapper
from service.errors import ConflictError, InvalidError, NotFoundError, UnreadableError
from service.formats import files
from service.formats.conversion import as_arrow, to_parquet, write_parquet
from service.formats.envelope import GZIP_MAGIC, Form, blocks, gunzipped
from service.formats.hints import Hints, expands_too_far
from service.formats.locations import Stamp, permitted, stamp_parts
from service.formats.parts import Contents, PartsSource, survey
from service.operations.describe import moment, next_offset
from service.operations.services import Services
from service.operations.submission import Submission, Upload, options_from_text
from service.schemas.options import DatasetOptions, FileOptions
from service.schemas.resources import Dataset, DatasetColumn, DatasetPage
from service.storage import blobs, datasets
from service.work import claim_memory, parallel_map

# Scratch files and files with no entry are swept once they are too old to be work in progress.
_ABANDONED_SECONDS = 86_400


class Manifest(msgspec.Struct, frozen=True):
    contents: Contents
    # For a registered dataset: where it lies, and what its files looked like.
    uri: str | None = None
    stamps: list[Stamp] = []


def scratch(services: Services) -> TemporaryDirectory[str]:
    """A folder on the same disk as the datasets, so that a finished file can be moved in."""
    return TemporaryDirectory(prefix="scratch-", dir=_folder(services))


def create(services: Services, upload: Upload, body: Path) -> Dataset:
    """`body` holds the request's body, in a scratch folder."""
    settings = services.settings
    hints, parquet = Hints(settings.max_body_bytes), body.with_name("table.parquet")
    if upload.is_compressed:
        _gunzip(body, settings.max_dataset_bytes)
    decimal_hint = None
    if upload.media_type == files.JSON:
        if body.stat().st_size > hints.max_bytes:
            raise expands_too_far(hints.max_bytes)
        claim_memory(4 * body.stat().st_size)
        whole = msgspec.structs.replace(upload, content_encoding="", body=body.read_bytes())
        submission = Submission.of(whole, DatasetOptions, hints.max_bytes)
        if submission.options.uri is not None and submission.has_table:
            raise InvalidError("invalid_body", "Give `uri` or a table, not both.")
        if submission.options.uri is not None:
            return _register(services, submission.options.uri)
        write_parquet(
            [as_arrow(submission.table(hints, "y" if "y" in submission.fields else None))], parquet
        )
    else:
        kind, fields = _unwrap(upload, body, settings.max_dataset_bytes)
        sheet = options_from_text(fields, FileOptions).sheet
        decimal_hint = to_parquet(body, kind, Hints(hints.max_bytes, sheet=sheet), parquet)
    contents = survey(str(parquet), Contents.of(str(parquet), [""], decimal_hint), hints)
    dataset_id = f"d_{uuid4().hex}"
    _install(parquet, _path(services, dataset_id))
    return _add(services, dataset_id, Manifest(contents))


def open_dataset(services: Services, dataset_id: str, hints: Hints) -> PartsSource:
    with services.database.reading() as connection:
        manifest = _manifest(datasets.find(connection, dataset_id))
    scheduler = services.settings.dask_scheduler
    mapper = DaskMapper(scheduler) if scheduler else parallel_map
    if manifest.uri is None:
        return PartsSource(
            str(_local_copy(services, dataset_id)), manifest.contents, hints, mapper=mapper
        )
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
    with services.database.writing() as connection:
        datasets.remove(connection, dataset_id)
    _path(services, dataset_id).unlink(missing_ok=True)


def sweep(services: Services) -> None:
    """Remove what a crash left behind, and copies of datasets that another replica deleted."""
    for path in _folder(services).glob("scratch-*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                for file in path.iterdir():
                    file.unlink()
                path.rmdir()
    # Only there is a file a mere copy, which a wrong guess cannot lose.
    if services.database.is_shared:
        with services.database.reading() as connection:
            known = datasets.ids(connection)
        for path in _folder(services).glob("d_*.parquet"):
            with suppress(OSError):
                if (
                    path.stem not in known
                    and path.stat().st_mtime < time.time() - _ABANDONED_SECONDS
                ):
                    path.unlink()


def _register(services: Services, given: str) -> Dataset:
    roots = services.settings.data_roots
    uri = permitted(given, roots)
    stamps = stamp_parts(uri, roots)
    paths = [stamp.uri.removeprefix(uri) for stamp in stamps]
    try:
        contents = survey(
            uri, Contents.of(uri, paths, None), Hints(services.settings.max_body_bytes)
        )
    except UnreadableError as error:
        # The request itself was readable; what it points at is wrong.
        raise InvalidError(error.code, error.detail) from None
    return _add(services, f"d_{uuid4().hex}", Manifest(contents, uri, stamps))


def _verify(uri: str, stamps: list[Stamp], roots: list[str]) -> None:
    if stamp_parts(permitted(uri, roots), roots) != stamps:
        raise ConflictError(
            "dataset_changed",
            "The dataset's files have changed since it was registered. Register it again.",
        )


def _add(services: Services, dataset_id: str, manifest: Manifest) -> Dataset:
    path = _path(services, dataset_id)
    try:
        with services.database.writing() as connection:
            if manifest.uri is None and services.database.is_shared:
                # Other replicas may share nothing with this one but the database.
                with path.open("rb") as file:
                    blobs.add(connection, dataset_id, blocks(file))
            return _described(datasets.add(connection, dataset_id, msgspec.json.encode(manifest)))
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _local_copy(services: Services, dataset_id: str) -> Path:
    path = _path(services, dataset_id)
    if not path.exists():
        with scratch(services) as folder:
            copy = _write(Path(folder, "copy"), blobs.pieces(services.database, dataset_id))
            if not copy.stat().st_size:
                raise NotFoundError(
                    "dataset_not_found", "The dataset's file is gone. Upload it again."
                )
            _install(copy, path)
    return path


def _unwrap(
    upload: Upload, body: Path, max_bytes: int
) -> tuple[files.Format, list[tuple[str, str]]]:
    """Leave the bare file at `body`; return its format and the options that came with it."""
    if upload.media_type != files.FORM:
        return files.format_of(upload.media_type), upload.query
    part = body.with_name("part")
    with body.open("rb") as file, part.open("wb") as sink:
        form = Form(sink).read(upload.content_type, blocks(file))
    part.replace(body)
    if _head(body).startswith(GZIP_MAGIC):
        _gunzip(body, max_bytes)
    return files.recognize(_head(body)), [*upload.query, *form.fields]


def _gunzip(path: Path, max_bytes: int) -> None:
    # Real tables shrink about tenfold. Without this a few megabytes could fill the disk.
    limit = min(max_bytes, max(1 << 28, 200 * path.stat().st_size))
    with path.open("rb") as file:
        _write(path.with_name("inflated"), gunzipped(file, limit)).replace(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _write(path: Path, pieces: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(pieces)
    return path


def _install(file: Path, path: Path) -> None:
    """Move the file into place, and onto the disk before its entry is committed."""
    for flushed in (file.replace(path), path.parent):
        descriptor = os.open(flushed, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _folder(services: Services) -> Path:
    folder = services.settings.data_dir.resolve() / "datasets"
    folder.mkdir(exist_ok=True)
    return folder


def _path(services: Services, dataset_id: str) -> Path:
    return _folder(services) / f"{dataset_id}.parquet"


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
