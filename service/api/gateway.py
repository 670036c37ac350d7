"""What every request passes through: an id, the access check, error replies, metrics and a log."""

import re
import time
from random import getrandbits

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.access import Access
from service.api.context import Context
from service.api.replies import refuse
from service.api.routes.predictions import predict
from service.api.telemetry import request_id

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
_USABLE_ID = re.compile(rb"[\w.:-]{1,100}")


class Gateway:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._telemetry = app, context.telemetry
        self._access = Access(context.services.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, route = time.perf_counter(), 0, None
        method, path = scope["method"], scope["path"]
        headers = scope["ridgeline.headers"] = dict(scope["headers"])
        identifier = headers.get(b"x-request-id", b"")
        if not _USABLE_ID.fullmatch(identifier):
            identifier = b"%024x" % getrandbits(96)
        request_id.set(identifier.decode())

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [
                    (b"x-request-id", identifier),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            scope["ridgeline.predict_only"] = self._access.check(path, headers)
            if path == "/predict" and method == "POST":
                # Through FastAPI's router, a one-row prediction takes 1.37 times as long.
                route = path
                await (await predict(Request(scope, receive)))(scope, receive, stamped)
            else:
                await self._app(scope, receive, stamped)
        except Exception as error:
            if status:
                raise
            await (await refuse(Request(scope), error))(scope, receive, stamped)
        finally:
            # Only known routes and methods become labels, or a caller could add series at will.
            route = route or getattr(scope.get("route"), "path", "other")
            method = method if method in _METHODS else "other"
            self._telemetry.answered(
                method, route, status, time.perf_counter() - started, scope.get("ridgeline.code")
            )
        return None
