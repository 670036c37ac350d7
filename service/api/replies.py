"""Answers and problems as HTTP responses."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.request import parse_http_list

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from mimeparse import best_match
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from ridgeline.schemas.base import Problem
from service.api.body.upload import JSON
from service.api.browser import error_page, wants_page
from service.api.exchange import exchange_of
from service.api.problems import problem, problem_of
from service.operations.outcome import Committed
from service.operations.spool import Spool
from service.schemas.v2 import V2Error
from service.schemas.validation import explain

PROBLEM = "application/problem+json"
_RETRY_SECONDS = 2
_ROUTING = {
    404: ("not_found", "There is no such route. /docs lists them."),
    405: ("method_not_allowed", "This route does not take that method. /docs lists those it does."),
}


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    location: str | None = None
    media_type: str = JSON

    @classmethod
    def of(cls, committed: Committed, status: int) -> "Answer":
        if committed.job_id:
            return cls(202, committed.body, f"/jobs/{committed.job_id}")
        if committed.dataset_id:
            return cls(status, committed.body, f"/datasets/{committed.dataset_id}")
        return cls(status, committed.body, committed.model_id and f"/models/{committed.model_id}")


def respond(answer: Answer) -> Response:
    headers = {"location": answer.location} if answer.location else {}
    if answer.status == 202:
        headers["preference-applied"] = "respond-async"
    return Response(answer.body, answer.status, headers, answer.media_type)


class SpooledResponse(StreamingResponse):
    def __init__(self, spool: Spool, headers: dict[str, str], media_type: str) -> None:
        super().__init__(spool.blocks(), 200, headers, media_type)
        self._spool = spool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._spool):
            await super().__call__(scope, receive, send)


async def refuse(request: Request, error: BaseException) -> Response:
    path, found = request.scope["path"], _problem(error)
    exchange_of(request).code = found.code
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if found.status == 405:  # The router names only the methods of the first route that matches.
        headers = {"allow": ", ".join(_methods(request))}
    if found.status in (429, 503):
        headers["retry-after"] = str(_RETRY_SECONDS)
    if found.status == 401:
        headers["www-authenticate"] = "Bearer"
    if wants_page(request):
        return error_page(request, found, headers)
    if (path + "/").startswith("/v2/"):
        status = 400 if found.status == 422 else found.status
        return Response(
            V2Error(error=found.detail).model_dump_json(), status, headers, "application/json"
        )
    return Response(found.model_dump_json(exclude_none=True), found.status, headers, PROBLEM)


def _methods(request: Request) -> Iterator[str]:
    for method in ("GET", "POST", "PUT", "DELETE"):
        scope = {**request.scope, "method": method}
        if any(route.matches(scope)[0] is Match.FULL for route in request.app.routes):
            yield from (method, "HEAD") if method == "GET" else (method,)


def _problem(error: BaseException) -> Problem:
    if isinstance(error, asyncio.CancelledError):
        return problem(503, "cancelled", "The service is stopping. Send the request again.")
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return problem_of(explain(first["loc"][1:], first["msg"]))
    if isinstance(error, HTTPException):
        return problem(
            error.status_code,
            *_ROUTING.get(error.status_code, ("bad_request", "The request cannot be read.")),
        )
    return problem_of(error)


@lru_cache(maxsize=256)
def negotiate(accept: str, offers: tuple[str, ...]) -> str:
    """The offer that the Accept header likes best; the first if it likes several alike, or none."""
    with suppress(ValueError):
        return str(best_match(offers[::-1], accept.lower()) or offers[0])
    return offers[0]


def prefers_async(prefer: str) -> bool:
    return any(
        each.partition(";")[0].strip() == "respond-async"
        for each in parse_http_list(prefer.lower())
    )
