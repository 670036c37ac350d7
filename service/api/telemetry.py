"""Metrics and logs. Neither ever holds a key, a query string or anything from a table."""

import asyncio
import logging
import os
import sys
import time
import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache

import msgspec
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from service.model.flags import FLAG_CODES

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_encode_lines = msgspec.json.Encoder().encode_lines
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600)


class Telemetry:
    def __init__(self, log_requests: bool) -> None:
        self._log_requests, self._lines = log_requests, list[dict[str, object]]()
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "ridgeline_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        seconds = Histogram(
            "ridgeline_request_seconds",
            "Time to answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        flags = Counter(
            "ridgeline_prediction_flags", "Flags on predicted rows.", ["code"], registry=registry
        )
        self._rows = Counter("ridgeline_predicted_rows", "Rows predicted.", registry=registry)
        self._flags = {code: flags.labels(code) for code in FLAG_CODES}
        # Finding a labelled series costs more than counting in it.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    def answered(
        self, method: str, route: str, status: int, seconds: float, code: str | None
    ) -> None:
        self._requests(method, route, status).inc()
        self._seconds(route).observe(seconds)
        if self._log_requests:
            # One write serves all the requests that this turn of the event loop answers.
            if not self._lines:
                asyncio.get_running_loop().call_soon(self._flush)
            fields = {"method": method, "route": route, "status": status, "code": code}
            self._lines.append(_line("info", "request", fields | {"ms": round(seconds * 1e3, 2)}))

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        _write(lines)

    def predicted(self, n_rows: int, flag_counts: Mapping[str, int]) -> None:
        self._rows.inc(n_rows)
        for code, count in flag_counts.items():
            self._flags[code].inc(count)  # type: ignore[index]

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        of_all_workers = CollectorRegistry()
        MultiProcessCollector(of_all_workers)
        return generate_latest(of_all_workers)


class JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # An exception's message may quote the input, so only its type and place are kept.
        trace = {} if error is None else {"error": type(error).__name__, "stack": _stack(error)}
        _write([_line(record.levelname.lower(), record.getMessage().strip(), trace)])


def _stack(error: BaseException) -> list[str]:
    return [
        f"{frame.filename}:{frame.lineno} {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]


def _line(level: str, event: str, fields: Mapping[str, object]) -> dict[str, object]:
    return {
        "time": round(time.time(), 3),
        "level": level,
        "event": event,
        "request_id": request_id.get(),
        **fields,
    }


def _write(lines: list[dict[str, object]]) -> None:
    try:
        os.write(sys.stderr.fileno(), _encode_lines(lines))
    except OSError:
        return  # A full disk under the log must not fail the request as well.
