"""A request's body as it arrived, and unwrapping it from gzip and from a form."""

import codecs
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
from python_multipart.multipart import parse_options_header

from service.errors import UnsupportedFormatError, shown
from service.formats.blocks import GZIP_MAGIC, blocks, inflated
from service.formats.files import Format, recognize
from service.formats.multipart import Form
from service.runtime.work import claim_memory

JSON, FORM = "application/json", "multipart/form-data"
CSV, ARROW = "text/csv", "application/vnd.apache.arrow.stream"
MEDIA_TYPES: dict[str, Format] = {
    CSV: "csv",
    "text/tab-separated-values": "csv",
    ARROW: "arrow",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}


# Python's other codecs are no character sets.
_CHARSETS = re.compile("utf-(8|16|32)|cp|iso|mac|koi|gb|big5|shift|euc|tis")


class Upload(msgspec.Struct):
    """All that a request's answer depends on. A job stores this and runs it later."""

    content_type: str
    content_encoding: str
    query: list[tuple[str, str]]
    body: bytes = b""
    file_name: str | None = None

    @classmethod
    def stored(cls, request: bytes, pieces: Iterable[bytes]) -> "Upload":
        """From `without_body`, and the body."""
        upload, body = msgspec.json.decode(request, type=cls), ClaimedBuffer()
        for piece in pieces:
            body.write(piece)
        upload.body = body.getvalue()
        return upload

    def without_body(self) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, body=b""))

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()

    def check_format(self) -> None:
        if self.media_type not in (JSON, FORM):
            format_of(self.media_type)
        if self.content_encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
            raise UnsupportedFormatError(
                "unsupported_encoding", "Content-Encoding must be gzip or deflate."
            )

    @property
    def is_compressed(self) -> bool:
        return self.content_encoding not in ("", "identity")

    @property
    def is_plain_json(self) -> bool:
        return self.media_type == JSON and not self.is_compressed


def format_of(media_type: str) -> Format:
    if media_type not in MEDIA_TYPES:
        raise UnsupportedFormatError(
            "unsupported_media_type",
            f"Set Content-Type to one of {JSON}, {FORM}, {', '.join(MEDIA_TYPES)}.",
        )
    return MEDIA_TYPES[media_type]


class Unwrapped(NamedTuple):
    file: BinaryIO
    # None for a JSON body, which holds options as well as a table.
    format: Format | None
    # The query string's options, and then the form's.
    options: list[tuple[str, str]]
    charset: str | None = None
    file_name: str | None = None


def unwrap(
    upload: Upload, body: BinaryIO, new_file: Callable[[], BinaryIO], max_bytes: int
) -> Unwrapped:
    """Each layer is written to a `new_file`, in memory or on disk, and the last one emptied."""
    if upload.is_compressed:
        body = _inflated(body, new_file(), max_bytes)
    if (media_type := upload.media_type) != FORM:
        if media_type == JSON:
            return Unwrapped(body, None, upload.query)
        return Unwrapped(
            body,
            format_of(media_type),
            upload.query,
            _charset(upload.content_type),
            upload.file_name,
        )
    body.seek(0)
    form = Form(part := new_file()).read(upload.content_type, blocks(body))
    body.truncate(0)
    if _head(part).startswith(GZIP_MAGIC):
        part = _inflated(part, new_file(), max_bytes)
    return Unwrapped(
        part,
        recognize(_head(part)),
        [*upload.query, *form.fields],
        _charset(form.file_type),
        form.file_name,
    )


def unwrap_in_memory(upload: Upload, max_bytes: int) -> tuple[bytes, Unwrapped]:
    found = unwrap(upload, BytesIO(upload.body), ClaimedBuffer, max_bytes)
    return cast("BytesIO", found.file).getvalue(), found


def _charset(content_type: str) -> str | None:
    declared = parse_options_header(content_type)[1].get(b"charset", b"").decode("latin-1")
    if declared.lower() in ("", "binary", "us-ascii"):  # Some clients say so of every file.
        return None
    with suppress(LookupError, ValueError):
        if _CHARSETS.match(name := codecs.lookup(declared).name):
            # Browsers too take Latin-1 to mean its Windows superset.
            return "cp1252" if name == "iso8859-1" else name
    raise UnsupportedFormatError(
        "unsupported_encoding",
        f"The charset {shown(declared)} is not known. Save the file as UTF-8.",
    )


class ClaimedBuffer(BytesIO):
    def write(self, data: Any) -> int:
        claim_memory(len(data))
        return super().write(data)


def _inflated(packed: BinaryIO, plain: BinaryIO, max_bytes: int) -> BinaryIO:
    packed.seek(0)
    for block in inflated(packed, max_bytes):
        plain.write(block)
    packed.truncate(0)
    return plain


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(64)
