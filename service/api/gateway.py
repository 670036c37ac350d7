"""What every request passes through: an id, the access check, error replies, metrics and a log."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.access import COOKIE, Access
from service.api.context import Context
from service.api.exchange import Exchange
from service.api.replies import refuse
from service.api.routes.inference_protocol import infer, infer_version
from service.api.routes.predictions import predict
from service.api.telemetry import request_id
from service.errors import UnauthenticatedError
from service.operations.sign_ins import is_signed_in

Handler = Callable[[Request], Awaitable[Response]]

_INFER = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}


def with_short_way(app: ASGIApp, context: Context) -> ASGIApp:
    """Predictions go round FastAPI's outer layers as well as its router."""
    gateway = Gateway(app, context)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        await (gateway if _prediction_route(scope) else app)(scope, receive, send)

    return either


def _prediction_route(scope: Scope) -> tuple[str, Handler] | None:
    """Through FastAPI's router, a one-row prediction takes 1.37 times as long."""
    if scope.get("method") != "POST":
        return None
    if scope["path"] == "/predict":
        return "/predict", predict
    if (found := _INFER.fullmatch(scope["path"])) is None:
        return None
    name, version = found.groups()
    if version is None:
        return "/v2/models/{name}/infer", partial(infer, name)
    return "/v2/models/{name}/versions/{version}/infer", partial(infer_version, name, version)


class Gateway:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context, self._telemetry = app, context, context.telemetry
        self._capacity = context.services.capacity
        self._access = Access(context.services.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, route, method, path = time.perf_counter(), None, scope["method"], scope["path"]
        if method == "HEAD":  # uvicorn leaves out the body, going by the scope that it keeps.
            scope = {**scope, "method": "GET"}
        exchange = scope["ridgeline.exchange"] = Exchange(scope, send, self._capacity)
        scope["ridgeline.context"] = self._context
        request_id.set(exchange.id.decode())
        try:
            try:
                exchange.predict_only = self._access.check(path, exchange.headers)
            except UnauthenticatedError:
                if not await self._is_signed_in(Request(scope)):
                    raise
                exchange.is_signed_in = True
            if direct := _prediction_route(scope):
                route, handler = direct
                await (await handler(Request(scope, receive)))(scope, receive, exchange.send)
            else:
                await self._app(scope, receive, exchange.send)
        except (Exception, asyncio.CancelledError) as error:
            if exchange.status:
                raise
            await (await refuse(Request(scope), error))(scope, receive, exchange.send)
        finally:
            exchange.ticket.close()
            # Only known routes and methods become labels, or a caller could add series at will.
            route = route or getattr(scope.get("route"), "path", "other")
            method = method if method in _METHODS else "other"
            seconds = time.perf_counter() - started
            self._telemetry.answered(method, route, exchange.status, seconds, exchange.code)
        return None

    async def _is_signed_in(self, request: Request) -> bool:
        token = request.cookies.get(COOKIE)
        return bool(token and await run_in_threadpool(is_signed_in, self._context.services, token))
