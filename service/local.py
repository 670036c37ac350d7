"""The service inside its caller's process, for a client that has no URL.

It runs no jobs and sweeps nothing, so it is safe beside a server on the same data folder.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from threadpoolctl import ThreadpoolController

from ridgeline.errors import UnreachableError
from service.errors import RidgelineError
from service.settings import read_settings


class LocalTransport(httpx.BaseTransport):
    def __init__(self, data_dir: str | os.PathLike[str] | None) -> None:
        try:
            found = read_settings(**{"data_dir": data_dir} if data_dir else {})
            from service.app import create_app  # Late: see `read_settings`.

            # Whoever can open the folder needs no key, and can interrupt a long fit.
            own = {
                "data_dir": found.data_dir.expanduser().resolve(),
                "api_keys": [],
                "predict_keys": [],
                "log_level": "warning",
                "fit_timeout_seconds": found.job_timeout_seconds,
            }
            app = create_app(found.model_copy(update=own))
            self._services = app.state.context.services
            self._services.start()
        except RidgelineError as error:
            raise UnreachableError(error.code, error.detail) from None
        self._app, self._blas = httpx.ASGITransport(app), _OneBlasThread()
        # A loop of its own, because a notebook's is busy with the caller.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="ridgeline", daemon=True
        )
        self._thread.start()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._blas.limited():
            answer = asyncio.run_coroutine_threadsafe(self._answer(request), self._loop)
            try:
                return answer.result()
            finally:
                answer.cancel()  # After an interrupt, this stops the work.

    def close(self) -> None:
        self._services.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        async def body() -> AsyncIterator[bytes]:
            assert isinstance(request.stream, httpx.SyncByteStream)
            for chunk in request.stream:
                yield chunk

        request.headers.pop("prefer", None)
        reply = await self._app.handle_async_request(
            httpx.Request(request.method, request.url, headers=request.headers, content=body())
        )
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())


class _OneBlasThread:
    """The service wants BLAS on one thread, but between requests the caller has it back."""

    _lock, _users = threading.Lock(), 0
    _limit: Any = None

    def __init__(self) -> None:
        self._controller = ThreadpoolController()

    @contextmanager
    def limited(self) -> Iterator[None]:
        shared = type(self)
        with shared._lock:
            if not shared._users:
                shared._limit = self._controller.limit(limits=1, user_api="blas")
            shared._users += 1
        try:
            yield
        finally:
            with shared._lock:
                shared._users -= 1
                if not shared._users:
                    shared._limit.restore_original_limits()
