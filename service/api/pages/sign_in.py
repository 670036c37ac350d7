"""Signing in with a key, and out."""

import re

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from service.api.access import COOKIE, Access, limited_key
from service.api.browser import go, page
from service.api.context import AppServices
from service.api.exchange import header
from service.api.pages.requests import fields_of, message_of
from service.errors import UnauthenticatedError
from service.operations import sign_ins
from service.views.messages import Message

# A path of this service. Browsers read a second slash, or a backslash, as another site.
_OWN_PATH = re.compile(r"/(?!/)[\w./:@?&=%+-]*", re.ASCII)

router = APIRouter(prefix="/ui")


@router.get("/sign-in")
def sign_in_page(request: Request, services: AppServices) -> Response:
    if not services.settings.has_keys:
        return go(request, "/")
    return page(request, "sign_in.html", message=None, then="/")


@router.post("/sign-in")
async def sign_in(request: Request, services: AppServices) -> Response:
    fields = dict(await fields_of(request, 1 << 14))
    key, then = fields.get("key", "").strip(), fields.get("then", "")
    then = then if _OWN_PATH.fullmatch(then) else "/"
    try:
        is_limited = Access(services.settings).is_limited(key.encode())
    except UnauthenticatedError:
        message = Message("That is not one of this service's keys. Check it, and try again.")
        return page(request, "sign_in.html", 403, message=message, then=then)
    if is_limited:
        return page(request, "sign_in.html", 403, message=message_of(limited_key())[0], then=then)
    token, reply = await run_in_threadpool(sign_ins.sign_in, services, key), go(request, then)
    is_secure = header(request, b"origin").startswith("https:") or request.url.scheme == "https"
    reply.set_cookie(COOKIE, token, sign_ins.SECONDS, secure=is_secure, httponly=True)
    return reply


@router.post("/sign-out")
def sign_out(request: Request, services: AppServices) -> Response:
    sign_ins.sign_out(services, request.cookies.get(COOKIE, ""))
    reply = go(request, "/ui/sign-in")
    reply.delete_cookie(COOKIE)
    return reply
