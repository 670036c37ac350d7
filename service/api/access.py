"""Who may call what: keys, and with no keys, keeping other sites' pages out."""

from base64 import b64decode
from hashlib import sha256
from hmac import compare_digest
from urllib.parse import urlsplit

from service.errors import ForbiddenError, UnauthenticatedError
from service.settings import Settings, is_loopback

COOKIE = "ridgeline_sign_in"

_HEALTH = ("/health/", "/v2/health/")
_OPEN_PAGES = ("/ui/sign-in", "/ui/sign-out", "/ui/static/")
_DOCUMENTATION = ("/docs", "/openapi.json", "/static-offline-docs/")


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Digests are all of one length, so comparing them tells nothing of a key's.
        self._full = [sha256(key.encode()).digest() for key in settings.api_keys]
        self._predict = [sha256(key.encode()).digest() for key in settings.predict_keys]
        self._last_good_host = b"localhost"

    def check(self, path: str, headers: dict[bytes, bytes]) -> bool:
        """Raise unless the request may go on. True if its key is limited to prediction."""
        if path.startswith(_HEALTH):
            return False
        if not (self._full or self._predict):
            self._check_host(headers.get(b"host", b""))
            _check_origin(headers)
            return False
        if path.startswith(_DOCUMENTATION):
            return False
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            # A browser sends cookies and passwords by itself, even on another site's behalf.
            _check_origin(headers)
            key = _password(key) if scheme.lower() == b"basic" else b""
        if path.startswith(_OPEN_PAGES) or not self.is_limited(key):
            return False
        if path != "/predict" and not (path + "/").startswith("/v2/"):
            raise limited_key()
        return True

    def is_limited(self, key: bytes) -> bool:
        """Whether a key may only predict. One that is not known is refused."""
        digest = sha256(key.strip()).digest()
        if sum(compare_digest(digest, known) for known in self._full):
            return False
        if not sum(compare_digest(digest, known) for known in self._predict):
            raise UnauthenticatedError(
                "invalid_key", "Send a valid key as `Authorization: Bearer <key>`."
            )
        return True

    def _check_host(self, header: bytes) -> None:
        """A page can point a domain of its own at this machine, but cannot forge the Host."""
        if header == self._last_good_host:
            return
        try:
            host = urlsplit(f"//{header.decode('latin-1')}").hostname or "localhost"
        except ValueError:
            host = "."
        settings = self._settings
        # Nobody can register a bare address or a name with no dot.
        unregistrable = settings.allow_anonymous and (
            "." not in host or host.replace(".", "").isdigit()
        )
        if not (
            is_loopback(host) or unregistrable or host in map(str.lower, settings.allowed_hosts)
        ):
            raise ForbiddenError(
                "foreign_host",
                "With no keys set, this Host is refused. Add it to RIDGELINE_ALLOWED_HOSTS.",
            )
        self._last_good_host = header


def limited_key() -> ForbiddenError:
    return ForbiddenError("predict_only_key", "This key may only predict for rows that it sends.")


def _check_origin(headers: dict[bytes, bytes]) -> None:
    """A browser's own word comes first, because a proxy may have changed the Host."""
    origin = headers.get(b"origin")
    if origin is None or headers.get(b"sec-fetch-site") == b"same-origin":
        return
    if origin.partition(b"://")[2].lower() != headers.get(b"host", b"?").lower():
        raise ForbiddenError("foreign_origin", "Pages of other sites may not call this service.")


def _password(credentials: bytes) -> bytes:
    try:
        return b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
