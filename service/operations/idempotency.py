"""Making a retried request safe: the first reply is stored with its effect, and given again."""

from collections.abc import Callable
from hashlib import sha256

import msgspec
from sqlalchemy import Connection

from service.errors import InvalidError
from service.formats import files
from service.operations.outcome import Answer, Recorder
from service.operations.services import Services
from service.operations.submission import Upload
from service.storage import receipts
from service.storage.receipts import Receipt


class _AlreadyAnsweredError(Exception):
    """A twin request committed first. Raised to roll this one back."""


def once(
    services: Services,
    key: str | None,
    route: str,
    upload: Upload,
    act: Callable[[Recorder | None], Answer],
) -> Answer:
    if not key:
        return act(None)
    key, fingerprint = sha256(key.encode()).hexdigest(), _fingerprint(route, upload)

    def record(connection: Connection, answer: Answer) -> None:
        if not receipts.add(
            connection, key, Receipt(fingerprint, answer.status, answer.location, answer.body)
        ):
            raise _AlreadyAnsweredError

    while True:
        with services.database.reading() as connection:
            receipt = receipts.find(connection, key)
        if receipt is not None:
            break
        try:
            return act(record)
        except _AlreadyAnsweredError:
            continue
    if receipt.fingerprint != fingerprint:
        raise InvalidError(
            "idempotency_key_reused",
            "That Idempotency-Key was used for a different request. Use a new one.",
        )
    return Answer(receipt.status, receipt.body, receipt.location)


def _fingerprint(route: str, upload: Upload) -> str:
    body = upload.body
    if upload.is_compressed:
        body = body[10:]  # The gzip header holds the time of compression.
    elif upload.media_type == files.FORM:
        body = body.replace(
            body[: body.find(b"\r\n")], b""
        )  # Clients pick a new boundary each time.
    digest = sha256(msgspec.json.encode([route, upload.media_type, upload.query]))
    digest.update(body)
    return digest.hexdigest()
