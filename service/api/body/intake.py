"""Receiving a body within its limits, and working on it off the event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextvars import copy_context
from io import BytesIO
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request

from service.api.body.upload import Upload
from service.api.context import context_of
from service.api.exchange import exchange_of, header
from service.errors import StoppedError
from service.formats.multipart import file_name_of
from service.limits import body_too_large
from service.runtime.capacity import Ticket
from service.runtime.heap import HUGE_PAGE, with_room
from service.runtime.work import Work, out_of_time

Result = TypeVar("Result")

# So that a one-row prediction is never refused for memory, a body this small is not counted.
_FREE_BYTES = 1 << 14
# How long work that was told to stop is waited for. A single LAPACK call cannot be interrupted.
_GRACE_SECONDS = 0.5


def upload_of(request: Request) -> Upload:
    """Everything but the body. A format that cannot be read is refused before that is received."""
    query = request.scope["query_string"]
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else []
    upload = Upload(
        header(request, b"content-type"), header(request, b"content-encoding").lower(), pairs
    )
    upload.check_format()
    if disposition := exchange_of(request).headers.get(b"content-disposition"):
        upload.file_name = file_name_of(disposition)
    return upload


async def receive_into(
    request: Request, max_bytes: int, keep: Callable[[bytes], Awaitable[object] | None]
) -> None:
    """`api/connection` cuts off a client that is too slow, which shows here as its leaving."""
    size, more = 0, True
    if _announced_size(request) > max_bytes:
        raise body_too_large(max_bytes)
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise StoppedError("cancelled", "The client left.")
        piece, more = message.get("body", b""), message.get("more_body", False)
        if (size := size + len(piece)) > max_bytes:
            raise body_too_large(max_bytes)
        if (keeping := keep(piece)) is not None:
            await keeping


async def receive(request: Request, max_bytes: int | None = None) -> bytes:
    """Memory is claimed as the bytes arrive, and not as they are announced."""
    services, ticket, body = context_of(request).services, exchange_of(request).ticket, BytesIO()
    max_bytes = max_bytes or services.settings.max_body_bytes
    if _FREE_BYTES < (size := _announced_size(request)) <= max_bytes:
        services.capacity.check_size(size)

    def keep(piece: bytes) -> None:
        nonlocal body
        if (filled := body.tell() + len(piece)) > _FREE_BYTES:
            ticket.claim_body(len(piece))
            if body.tell() <= HUGE_PAGE < filled < size:
                body = with_room(body, size)
        body.write(piece)

    await receive_into(request, max_bytes, keep)
    body.truncate()
    return body.getvalue()


async def run(
    request: Request, threads: Executor, act: Callable[[], Result], seconds: float | None = None
) -> Result:
    """Run `act` on a thread, and stop it if the client leaves or the deadline passes."""
    services, exchange = context_of(request).services, exchange_of(request)
    capacity, ticket = services.capacity, exchange.ticket
    seconds = seconds or services.settings.fit_timeout_seconds
    work = Work(time.monotonic() + seconds, ticket.claim)

    async def client_leaves() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    if threads is capacity.fits:
        capacity.take_place()
    future = threads.submit(copy_context().run, work.run, act)
    if threads is capacity.fits:
        future.add_done_callback(lambda _: capacity.leave_place())
    result, leaving = asyncio.wrap_future(future), asyncio.create_task(client_leaves())
    either: list[asyncio.Future[Any]] = [result, leaving]
    try:
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if result.done():
            return result.result()
        work.cancelled = leaving.done()
        if not future.cancel():
            await asyncio.wait([result], timeout=_GRACE_SECONDS)
            # Once it is being stored, the client must hear that it was.
            if result.done() or work.is_storing:
                return await result
        raise StoppedError("cancelled", "The client left.") if leaving.done() else out_of_time()
    finally:
        leaving.cancel()
        if not future.done():
            # The thread still holds the memory, so the ticket is now its own.
            work.cancelled, exchange.ticket = True, Ticket(capacity)
            result.cancel()
            future.add_done_callback(lambda _: ticket.close())
        # An error refers to this frame, so these would keep it, and the body, in a cycle.
        del future, result, either


def _announced_size(request: Request) -> int:
    length = exchange_of(request).headers.get(b"content-length", b"")
    return int(length) if length.isdigit() else 0
