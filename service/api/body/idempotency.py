"""Making a retried request safe: the first reply is stored with its effect, and given again."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from io import BytesIO
from typing import Any, BinaryIO

import msgspec
from fastapi import Request
from sqlalchemy import Connection
from xxhash import xxh3_128

from service.api.body.upload import FORM, Upload
from service.api.context import context_of
from service.api.exchange import header
from service.api.replies import Answer
from service.errors import InvalidError
from service.formats.blocks import blocks
from service.operations.outcome import Committed, Recorder
from service.storage import receipts
from service.storage.receipts import Receipt


class _AlreadyAnsweredError(Exception):
    """A twin request committed first. Raised to roll this one back."""


def once(
    request: Request,
    route: str,
    upload: Upload,
    act: Callable[[Recorder | None], Committed],
    status: int,
    body: BinaryIO | None = None,
    key: str = "",
) -> Answer:
    """Run `act`, whose success has this status, unless the request's key was answered before.

    `body` is a file that holds the body, if the upload does not. `key` replaces the header's.
    """
    if not (key := key or header(request, b"idempotency-key")):
        return Answer.of(act(None), status)
    services, key = context_of(request).services, sha256(key.encode()).hexdigest()

    def stored() -> Receipt | None:
        with services.database.reading() as connection:
            return receipts.find(connection, key)

    receipt = stored()
    # Receipts from database revision 1 hold a SHA-256, which is much slower to take.
    algorithm = sha256 if receipt and len(receipt.fingerprint) == 64 else xxh3_128
    fingerprint = services.capacity.beside(
        partial(_fingerprint, algorithm, route, upload, body or BytesIO(upload.body)),
        len(upload.body),
    )
    if body is not None:
        fingerprint()  # Before `act` moves in the file, and empties it.

    def record(connection: Connection, committed: Committed) -> None:
        answer = Answer.of(committed, status)
        if not receipts.add(
            connection, key, Receipt(fingerprint(), answer.status, answer.location, answer.body)
        ):
            raise _AlreadyAnsweredError

    while receipt is None:
        try:
            return Answer.of(act(record), status)
        except _AlreadyAnsweredError:
            receipt = stored()
    if receipt.fingerprint != fingerprint():
        raise key_reused()
    return Answer(receipt.status, receipt.body, receipt.location)


def key_reused() -> InvalidError:
    return InvalidError(
        "idempotency_key_reused",
        "That Idempotency-Key was used for a different request. Use a new one.",
    )


def _fingerprint(
    algorithm: Callable[[bytes], Any], route: str, upload: Upload, body: BinaryIO
) -> str:
    digest = algorithm(msgspec.json.encode([route, upload.media_type, upload.query]))
    boundary = rest = b""
    body.seek(0)
    if upload.is_compressed:
        # A gzip header holds the time of compression.
        body.seek(10 * ("gzip" in upload.content_encoding))
    elif upload.media_type == FORM:
        boundary = body.readline(100).removesuffix(b"\r\n")
        body.seek(0)
    for block in blocks(body):
        # Clients pick a new boundary each time. The end of a block may hold part of one.
        rest = (rest + block).replace(boundary, b"") if boundary else block
        digest.update(rest[: -len(boundary) or None])
        rest = rest[-len(boundary) :] if boundary else b""
    digest.update(rest)
    return str(digest.hexdigest())
