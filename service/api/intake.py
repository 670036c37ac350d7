"""Receiving a body within its limits, and working on it off the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextvars import copy_context
from io import BytesIO
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request

from service.api.context import context_of
from service.api.upload import Upload
from service.errors import StoppedError
from service.limits import body_too_large
from service.runtime.capacity import Ticket
from service.runtime.work import Work

Result = TypeVar("Result")

# A body that stops arriving must not hold its place for ever.
_STALL_SECONDS = 60


def header(request: Request, name: bytes) -> str:
    return request.scope["ridgeline.headers"].get(name, b"").decode("latin-1")  # type: ignore[no-any-return]


def announced_size(request: Request) -> int | None:
    length = header(request, b"content-length")
    return int(length) if length.isdigit() else None


def upload_of(request: Request) -> Upload:
    """Everything but the body. A format that cannot be read is refused before that is received."""
    query = request.scope["query_string"]
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else []
    upload = Upload(
        header(request, b"content-type"), header(request, b"content-encoding").lower(), pairs
    )
    upload.check_format()
    return upload


async def pieces(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    size, more = 0, True
    _check_size(announced_size(request) or 0, max_bytes)
    while more:
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise StoppedError("cancelled", "The body stopped arriving.") from None
        if message["type"] == "http.disconnect":
            raise StoppedError("cancelled", "The client left.")
        piece, more = message.get("body", b""), message.get("more_body", False)
        size += len(piece)
        _check_size(size, max_bytes)
        yield piece


async def receive(request: Request, ticket: Ticket) -> bytes:
    max_bytes = context_of(request).services.settings.max_body_bytes
    body = BytesIO()
    async for piece in pieces(request, max_bytes):
        ticket.claim(len(piece))
        body.write(piece)
    return body.getvalue()


async def run(
    request: Request,
    ticket: Ticket,
    threads: Executor | None,
    act: Callable[[], Result],
    seconds: float | None = None,
) -> Result:
    """Run `act` on a thread, and stop it if the client leaves or the deadline passes."""
    seconds = seconds or context_of(request).services.settings.fit_timeout_seconds
    work = Work(time.monotonic() + seconds, ticket.claim)

    def supervised() -> Result:
        with work.running():
            return act()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        work.cancelled = True

    watcher = asyncio.create_task(watch())
    try:
        return await asyncio.get_running_loop().run_in_executor(
            threads, copy_context().run, supervised
        )
    except asyncio.CancelledError:
        work.cancelled = True
        raise
    finally:
        watcher.cancel()


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise body_too_large(max_bytes)
