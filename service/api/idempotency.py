"""Making a retried request safe: the first reply is stored with its effect, and given again."""

from collections.abc import Callable
from hashlib import sha256

import msgspec
from sqlalchemy import Connection

from service.api.replies import Answer
from service.api.upload import FORM, Upload
from service.errors import InvalidError
from service.operations.outcome import Committed, Recorder
from service.operations.services import Services
from service.storage import receipts
from service.storage.receipts import Receipt


class _AlreadyAnsweredError(Exception):
    """A twin request committed first. Raised to roll this one back."""


def once(
    services: Services,
    key: str | None,
    route: str,
    upload: Upload,
    act: Callable[[Recorder | None], Committed],
    status: int,
) -> Answer:
    """Run `act`, whose success has this status, unless the key has been answered before."""
    if not key:
        return Answer.of(act(None), status)
    key, fingerprint = sha256(key.encode()).hexdigest(), _fingerprint(route, upload)

    def record(connection: Connection, committed: Committed) -> None:
        answer = Answer.of(committed, status)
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
            return Answer.of(act(record), status)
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
    elif upload.media_type == FORM:
        # Clients pick a new boundary each time.
        body = body.replace(body[: body.find(b"\r\n")], b"")
    digest = sha256(msgspec.json.encode([route, upload.media_type, upload.query]))
    digest.update(body)
    return digest.hexdigest()
