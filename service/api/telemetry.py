"""Metrics and logs. Neither ever holds a key, a query string or anything from a table."""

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

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600)


class Telemetry:
    def __init__(self, log_requests: bool) -> None:
        self._log_requests = log_requests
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
            _write(
                "info",
                "request",
                method=method,
                route=route,
                status=status,
                code=code,
                ms=round(seconds * 1e3, 2),
            )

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
        _write(record.levelname.lower(), record.getMessage().strip(), **trace)


def _stack(error: BaseException) -> list[str]:
    return [
        f"{frame.filename}:{frame.lineno} {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]


def _write(level: str, event: str, **fields: object) -> None:
    line = {
        "time": round(time.time(), 3),
        "level": level,
        "event": event,
        "request_id": request_id.get(),
        **fields,
    }
    try:
        os.write(sys.stderr.fileno(), msgspec.json.encode(line) + b"\n")
    except OSError:
        return  # A full disk under the log must not fail the request as well.
