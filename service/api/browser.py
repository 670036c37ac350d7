"""Replies to a browser: pages, redirects and errors, with htmx or without it."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from ridgeline.schemas.base import Problem
from service.api.context import context_of
from service.api.exchange import exchange_of, header
from service.views.messages import of_problem
from service.views.rendering import CONTENT_SECURITY_POLICY, render

_HEADERS = {
    "content-security-policy": CONTENT_SECURITY_POLICY,
    "cache-control": "private, no-cache",
    "vary": "accept, hx-request",
}
# These have htmx show an error above the page as it stands, so that nothing typed is lost.
_IN_PLACE = {
    "hx-retarget": "#message",
    "hx-reselect": "#fault",
    "hx-reswap": "innerHTML",
    "hx-push-url": "false",
}


def wants_page(request: Request) -> bool:
    """Some programs accept HTML by default, so on the API's routes that is not enough."""
    path = request.scope["path"]
    if path.startswith("/ui/") or header(request, b"sec-fetch-mode") == "navigate":
        return True
    return (path == "/" or path.endswith("/report")) and "text/html" in header(request, b"accept")


def html(text: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(text, status, _HEADERS | (headers or {}), "text/html")


def frame_of(request: Request) -> dict[str, Any]:
    """What every page's template is given."""
    return {
        "is_live": True,
        "is_signed_in": exchange_of(request).is_signed_in,
        "retention": context_of(request).services.settings.retention_seconds,
    }


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    return html(render(template, **frame_of(request), **values), status)


def go(request: Request, path: str) -> Response:
    if header(request, b"hx-request"):
        return Response(headers={"hx-redirect": path, "cache-control": "no-store"})
    return RedirectResponse(path, 303)


def error_page(request: Request, problem: Problem, headers: dict[str, str]) -> Response:
    is_in_place, query = bool(header(request, b"hx-request")), request.scope["query_string"]
    values: dict[str, Any] = {"message": of_problem(problem), "status": problem.status}
    template = "error.html"
    if problem.status == 401 and not is_in_place:
        here = request.scope["raw_path"] + b"?" * bool(query) + query
        then = here.decode("latin-1") if request.scope["method"] == "GET" else "/"
        template, values = "sign_in.html", {"message": None, "then": then}
    text = render(template, **frame_of(request), **values)
    return html(text, problem.status, headers | (_IN_PLACE if is_in_place else {}))
