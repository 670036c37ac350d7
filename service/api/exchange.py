"""One request and its reply: what is known of it, and the memory that it holds to the last byte."""

import re
from random import getrandbits

from fastapi import Request
from starlette.types import Message, Scope, Send

from service.runtime.capacity import Capacity, Ticket

# A reply goes out in pieces of this size, each once the client has taken the one before.
_PIECE_BYTES = 1 << 18
_USABLE_ID = re.compile(rb"[\w.:-]{1,100}")
# These may come on several lines, which then make one list.
_LISTS = (b"accept", b"prefer", b"content-encoding")


class Exchange:
    __slots__ = (
        "_send",
        "_start",
        "_stores",
        "code",
        "headers",
        "id",
        "is_signed_in",
        "predict_only",
        "status",
        "ticket",
    )

    def __init__(self, scope: Scope, send: Send, capacity: Capacity) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            for name in self.headers.keys() & _LISTS:
                self.headers[name] = b", ".join(
                    value for key, value in scope["headers"] if key == name
                )
        self.id = self.headers.get(b"x-request-id", b"")
        if not _USABLE_ID.fullmatch(self.id):
            self.id = b"%024x" % getrandbits(96)
        self.ticket, self.predict_only, self.is_signed_in = Ticket(capacity), False, False
        # The status once it has been sent, and the problem's code if there is one.
        self.status = 0
        self.code: str | None = None
        self._send, self._stores = send, scope["method"] not in ("GET", "HEAD")
        self._start: Message | None = None

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message  # Held back, since a large reply can still be refused.
            return
        body, more = message.get("body", b""), message.get("more_body", False)
        if (start := self._start) is not None:
            self._start = None
            self.ticket.close()
            if len(body) > _PIECE_BYTES:
                # What has been stored must be acknowledged, whatever memory others hold.
                self.ticket.claim(len(body) + 2 * _PIECE_BYTES, must=self._stores)
            self.status = start["status"]
            start["headers"] += [
                (b"x-request-id", self.id),
                (b"x-content-type-options", b"nosniff"),
            ]
            await self._send(start)
        if len(body) <= _PIECE_BYTES:
            await self._send(message)
            return
        for at in range(0, len(body), _PIECE_BYTES):
            await self._send({**message, "body": body[at : at + _PIECE_BYTES], "more_body": True})
        await self._send({**message, "body": b"", "more_body": more})


def exchange_of(request: Request) -> Exchange:
    return request.scope["ridgeline.exchange"]  # type: ignore[no-any-return]


def header(request: Request, name: bytes) -> str:
    return exchange_of(request).headers.get(name, b"").decode("latin-1")
