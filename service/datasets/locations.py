"""Where Parquet parts lie, locally or on S3, and whether the operator allows reading there."""

import errno
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
import pyarrow as pa
from pyarrow import fs

from service.errors import ForbiddenError, InvalidError, TooLargeError
from service.formats.arrow import parquet
from service.formats.arrow.tables import store_unavailable

_S3 = "s3://"
_SUFFIXES = (".parquet", ".parq", ".pq")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", ".metadata.json": "Iceberg"}
_MAX_PARTS = 100_000
_TAIL_BYTES = 1 << 16


class Stamp(msgspec.Struct, frozen=True):
    """Enough about a file to notice that it has changed."""

    uri: str
    size: int
    modified_ns: int
    # Parquet ends with its statistics, so this changes even where the clock is too coarse to.
    tail_digest: str


def open_part(uri: str) -> pa.NativeFile:
    filesystem, path = _located(uri)
    return filesystem.open_input_file(path)


def permitted(uri: str, roots: Sequence[str]) -> str:
    """The location in its one true spelling, if that lies under a root."""
    if "\0" not in uri:
        real = _resolved(uri)
        for root in filter(None, map(_resolved, roots)):
            if real and (real + "/").startswith(root.rstrip("/") + "/"):
                return real
    raise ForbiddenError(
        "uri_not_allowed",
        "That location is not under a root that the operator lists in RIDGELINE_DATA_ROOTS. Give "
        "an absolute path or an s3:// address under one, or upload the file.",
    )


def stamp_parts(uri: str, roots: Sequence[str]) -> tuple[list[Stamp], list[str]]:
    """The file at `uri` or the Parquet files under it, in order of name; and the other files."""
    filesystem, path = _located(uri)
    scheme = uri.removesuffix(path)
    try:
        found, others = [filesystem.get_file_info(path)], []
        if found[0].type == fs.FileType.Directory:
            _refuse_inside_table(filesystem, path, scheme, roots)
            files = [entry for entry in _entries(filesystem, path, scheme, roots) if entry.is_file]
            found = [entry for entry in files if _is_parquet(scheme + entry.path, entry, roots)]
            others = sorted({entry.path for entry in files} - {entry.path for entry in found})
        found = sorted((entry for entry in found if entry.is_file), key=lambda entry: entry.path)
        stamps = [_stamp(scheme + entry.path, entry, roots) for entry in found]
        return stamps, [other.removeprefix(path + "/") for other in others]
    except OSError as error:
        if scheme:
            raise store_unavailable() from None
        if not isinstance(
            error, PermissionError | FileNotFoundError | NotADirectoryError
        ) and error.errno not in (errno.ELOOP, errno.ENAMETOOLONG):
            raise
        raise InvalidError(
            "unreadable_file", "The files at that location cannot be opened."
        ) from None


def _entries(
    filesystem: fs.FileSystem, top: str, scheme: str, roots: Sequence[str]
) -> list[fs.FileInfo]:
    """Folder by folder, so that a link out of the roots is refused before it is followed."""
    folders, seen, entries = [top], set(), []
    while folders:
        folder = folders.pop()
        if (real := permitted(scheme + folder, roots)) in seen:
            continue
        seen.add(real)
        for entry in filesystem.get_file_info(fs.FileSelector(folder)):
            _refuse_table_log(entry.base_name)
            # Writers keep their own notes under such names.
            if not entry.base_name.startswith(("_", ".")) or "=" in entry.base_name:
                folders += [entry.path] * (entry.type == fs.FileType.Directory)
                entries.append(entry)
        if len(entries) > _MAX_PARTS:
            raise TooLargeError("too_many_parts", f"The folder has more than {_MAX_PARTS:,} files.")
    return entries


def _is_parquet(uri: str, entry: fs.FileInfo, roots: Sequence[str]) -> bool:
    if entry.path.lower().endswith(_SUFFIXES):
        return True
    with open_part(permitted(uri, roots)) as file:
        return bool(file.read(len(parquet.MAGIC)) == parquet.MAGIC)


def _refuse_inside_table(
    filesystem: fs.FileSystem, path: str, scheme: str, roots: Sequence[str]
) -> None:
    """A table's log lies beside or above the folder of its data."""
    with suppress(ForbiddenError):
        while path := path.rpartition("/")[0]:
            permitted(scheme + path, roots)
            logs = filesystem.get_file_info([f"{path}/_delta_log", f"{path}/.hoodie"])
            if filesystem.get_file_info(f"{path}/metadata").type == fs.FileType.Directory:
                logs += filesystem.get_file_info(fs.FileSelector(f"{path}/metadata"))
            for entry in logs:
                if entry.type != fs.FileType.NotFound:
                    _refuse_table_log(entry.base_name)


def _refuse_table_log(name: str) -> None:
    for ending, table_format in _TABLE_LOGS.items():
        if name.endswith(ending):
            raise InvalidError(
                "unsupported_table",
                f"That folder belongs to a table in {table_format} format, whose files also hold "
                "rows that were deleted or replaced. Export the table to plain Parquet first.",
            )


def _stamp(uri: str, entry: fs.FileInfo, roots: Sequence[str]) -> Stamp:
    with open_part(permitted(uri, roots)) as file:
        tail = file.read_at(min(entry.size, _TAIL_BYTES), max(0, entry.size - _TAIL_BYTES))
    return Stamp(uri, entry.size, entry.mtime_ns, hashlib.sha256(tail).hexdigest())


def _resolved(uri: str) -> str | None:
    if uri.startswith(_S3):
        steps = uri.removeprefix(_S3).rstrip("/").split("/")
        return None if {"", ".", ".."} & set(steps) else _S3 + "/".join(steps)
    try:
        path = Path(unquote(urlsplit(uri).path) if uri.startswith("file:///") else uri)
        return str(path.resolve()) if path.is_absolute() else None
    except (OSError, RuntimeError, ValueError):
        return None


def _located(uri: str) -> tuple[fs.FileSystem, str]:
    return (_s3(), uri.removeprefix(_S3)) if uri.startswith(_S3) else (fs.LocalFileSystem(), uri)


@cache
def _s3() -> fs.FileSystem:
    """Credentials, region and endpoint come from the usual AWS variables, never from a request."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    retries = fs.AwsDefaultS3RetryStrategy(max_attempts=5)
    return fs.S3FileSystem(
        endpoint_override=endpoint, connect_timeout=5, request_timeout=60, retry_strategy=retries
    )
