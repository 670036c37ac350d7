"""Answers and problems as HTTP responses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from service.api.problems import problem, problem_of
from service.api.upload import JSON
from service.operations.outcome import Committed
from service.report.pages import CONTENT_SECURITY_POLICY
from service.schemas.base import Problem, explain
from service.schemas.v2 import V2Error

PROBLEM = "application/problem+json"
_RETRY_SECONDS = 2
_ACCEPTED = re.compile(r"([\w.+*/-]+)(?:[^,]*?;\s*q=([01](?:\.\d*)?))?[^,]*", re.ASCII)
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
        return cls(status, committed.body, committed.model_id and f"/models/{committed.model_id}")


def respond(answer: Answer) -> Response:
    headers = {"location": answer.location} if answer.location else None
    return Response(answer.body, answer.status, headers, answer.media_type)


def html(page: str, status: int = 200) -> Response:
    return Response(page, status, {"content-security-policy": CONTENT_SECURITY_POLICY}, "text/html")


async def refuse(request: Request, error: Exception) -> Response:
    path, found = request.scope["path"], _problem(error)
    request.scope["ridgeline.code"] = found.code
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if found.status in (429, 503):
        headers["retry-after"] = str(_RETRY_SECONDS)
    if found.status == 401:
        # Basic makes a browser ask for the key, which it takes as the password.
        is_page = "text/html" in request.headers.get("accept", "")
        headers["www-authenticate"] = (
            'Basic realm="Ridgeline: any name, and a key as the password"' if is_page else "Bearer"
        )
    if (path + "/").startswith("/v2/"):
        status = 400 if found.status == 422 else found.status
        return Response(
            V2Error(error=found.detail).model_dump_json(), status, headers, "application/json"
        )
    return Response(found.model_dump_json(exclude_none=True), found.status, headers, PROBLEM)


def _problem(error: Exception) -> Problem:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return problem_of(explain(first["loc"][1:], first["msg"]))
    if isinstance(error, HTTPException):
        return problem(
            error.status_code,
            *_ROUTING.get(error.status_code, ("bad_request", "The request cannot be read.")),
        )
    return problem_of(error)


def negotiate(accept: str, offers: Sequence[str]) -> str:
    """The offer that the Accept header likes best; the first unless it prefers another."""
    if not any(offer in accept for offer in offers[1:]):
        return offers[0]
    liking = {found[1]: float(found[2] or 1) for found in _ACCEPTED.finditer(accept.lower())}
    return max(offers, key=lambda offer: liking.get(offer, 0))
