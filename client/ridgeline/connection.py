"""Requests to the service: their bodies, retries and refusals."""

import json
import os
import time
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import ValidationError

from ridgeline import __version__
from ridgeline.errors import RefusedError, RidgelineError, UnreachableError
from ridgeline.schemas.base import Problem
from ridgeline.schemas.options import as_text
from ridgeline.tables import JSON, Carried, File, plain

# Proxies refuse longer query strings, so more options than this travel in a form.
_LONGEST_QUERY = 4_000
_PASSING_STATUSES, _LASTING_CODES = (429, 502, 503, 504), ("deadline_exceeded", "job_crashed")
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0


class Connection:
    def __init__(
        self,
        url: str | None,
        key: str | None,
        data_dir: str | os.PathLike[str] | None,
        retries: int,
        timeout: float | None,
    ) -> None:
        if url is not None and data_dir is not None:
            raise ValueError("Give `url` for a server or `data_dir` for a folder, not both.")
        headers = {"user-agent": f"ridgeline/{__version__}"}
        self._retries = retries
        self._http = httpx.Client(
            base_url=_with_scheme(url or "localhost"),
            headers=headers | ({"authorization": f"Bearer {key.strip()}"} if key else {}),
            timeout=httpx.Timeout(timeout, connect=10),
            transport=_local_transport(data_dir) if url is None else None,
        )

    def close(self) -> None:
        self._http.close()

    def post(
        self, route: str, table: Carried, options: dict[str, Any], headers: dict[str, str]
    ) -> httpx.Response:
        options = {name: plain(value) for name, value in options.items() if value is not None}
        if (file := table.file) is None:
            body = json.dumps(options | plain(table.fields)).encode()
            return self.send("POST", route, headers | {"content-type": JSON}, content=body)
        if options.get("features") == []:  # A query string would lose it, and so use them all.
            raise RidgelineError("no_features", "`features` is empty.")
        fields = httpx.QueryParams(tuple(as_text(options)))
        if file.media_type is None or len(str(fields)) > _LONGEST_QUERY:
            part = file.name or "", BytesIO(b"".join(file.chunks())), "application/octet-stream"
            form = {name: fields.get_list(name) for name in fields}
            return self.send("POST", route, headers, data=form, files={"file": part})
        headers = headers | {"content-type": file.media_type, "content-length": str(file.size)}
        if file.name:
            name = quote(file.name, errors="replace")
            headers["content-disposition"] = f"attachment; filename*=UTF-8''{name}"
        return self.send("POST", route, headers, params=fields, content=_Chunks(file))

    def send(
        self, method: str, path: str, headers: dict[str, str] | None = None, **parts: Any
    ) -> httpx.Response:
        """Tried again while the failure may pass. What stores must come with `once()`."""
        attempt = 0
        while True:
            failure: RidgelineError
            wait = _FIRST_WAIT * 2**attempt
            try:
                reply = self._http.request(method, path, headers=headers, **parts)
            except httpx.TransportError as error:
                where = self._http.base_url.copy_with(username=None, password=None)
                failure = UnreachableError("unreachable", f"No answer came from {where}: {error}.")
                # A second DELETE would be refused if the first went through.
                may_pass = method != "DELETE" or isinstance(error, httpx.ConnectError)
            else:
                if reply.is_success:
                    return reply
                failure = RefusedError(_problem(reply))
                may_pass = (
                    reply.status_code in _PASSING_STATUSES and failure.code not in _LASTING_CODES
                )
                asked = reply.headers.get("retry-after", "")
                wait = float(asked) if asked.isdigit() else wait
            if not may_pass or (attempt := attempt + 1) > self._retries:
                raise failure
            time.sleep(min(wait, _LONGEST_WAIT))


def once() -> dict[str, str]:
    """The header with which a request stores one thing, however often it is sent."""
    return {"idempotency-key": uuid4().hex}


class _Chunks:
    """A body that httpx can go through again."""

    def __init__(self, file: File) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._file.chunks())


def _with_scheme(url: str) -> str:
    return url if "://" in url else f"http://{url}"


def _local_transport(data_dir: str | os.PathLike[str] | None) -> httpx.BaseTransport:
    try:
        from service.local import LocalTransport
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("service"):
            raise
        raise UnreachableError(
            "no_service",
            "Only the client is installed, so it needs a server's URL. To work with no server, "
            "install the whole of Ridgeline.",
        ) from None
    return LocalTransport(data_dir)


def _problem(reply: httpx.Response) -> Problem:
    try:
        return Problem.model_validate_json(reply.content)
    except ValidationError:
        return Problem(
            title=reply.reason_phrase,
            status=reply.status_code,
            code="unexpected_reply",
            detail=f"Something other than Ridgeline answered {reply.status_code} "
            f"{reply.reason_phrase}. Check the URL, and any proxy on the way.",
        )
