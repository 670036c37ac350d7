"""Signing a browser in and out. Its cookie is a random token, and never the key."""

import hmac
import secrets

from service.operations.services import Services
from service.storage import sign_ins

SECONDS = 12 * 3600


def sign_in(services: Services, key: str) -> str:
    token = secrets.token_urlsafe(32)
    with services.database.writing() as connection:
        sign_ins.add(connection, _digest(token, key), SECONDS)
    return token


def is_signed_in(services: Services, token: str) -> bool:
    with services.database.reading() as connection:
        return sign_ins.has_any(connection, _digests(services, token))


def sign_out(services: Services, token: str) -> None:
    digests = _digests(services, token)
    services.database.deleting(lambda connection: sign_ins.remove(connection, digests))


def _digests(services: Services, token: str) -> list[str]:
    """One for each of today's keys, so that removing a key signs out those who used it."""
    return [_digest(token, key) for key in services.settings.api_keys]


def _digest(token: str, key: str) -> str:
    return hmac.digest(token.encode(), key.encode(), "sha256").hex()
