"""Wiring only."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from ridgeline import __version__
from service.api import pages
from service.api.connection import Connection
from service.api.context import Context
from service.api.gateway import Gateway, with_short_way
from service.api.openapi import describe_api
from service.api.replies import refuse
from service.api.routes import (
    datasets,
    fitting,
    health,
    inference_protocol,
    jobs,
    models,
    predictions,
)
from service.api.telemetry import JsonLines, Telemetry
from service.jobs.runner import JobRunner
from service.operations.services import Services
from service.runtime.threads import limit_library_threads
from service.settings import Settings

_DESCRIPTION = """\
Post a table and get back a stored model that a person can read, chosen by cross-validation. Then
ask it for predictions.

A table travels as JSON with the options beside it, as a raw file with the options in the query
string, or as the part `file` of a form. To start, try **POST /fit** and then **POST /predict** with
their examples as they stand.
"""


def create_app(settings: Settings) -> FastAPI:
    services = Services.of(settings)
    runner = JobRunner(services)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        limit_library_threads()
        services.start()
        runner.start()
        yield
        await run_in_threadpool(runner.drain)
        services.stop()

    app = FastAPIOffline(
        title="Ridgeline",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
        # FastAPI's own would export query strings and exception messages, which can hold data.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: refuse, RequestValidationError: refuse},
        swagger_ui_parameters={"defaultModelsExpandDepth": 0, "validatorUrl": None},
    )
    for routes in (fitting, predictions, models, jobs, datasets, inference_protocol, health):
        app.include_router(routes.router)
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/ui/static", StaticFiles(packages=[("service.views", "static")]))
    context = Context(services, Telemetry(settings.log_level in ("debug", "info")), runner.wake)
    app.state.context = context
    app.add_middleware(Gateway, context=context)
    app.openapi = cache(partial(describe_api, app))  # type: ignore[method-assign]
    return app


def create_worker() -> ASGIApp:
    """The app for a process of its own, which uvicorn calls in each worker."""
    settings = Settings()
    logging.basicConfig(level=logging.WARNING, handlers=[JsonLines()])
    logging.getLogger("uvicorn.error").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    # A prediction waits this long for the interpreter each time that a fit's thread has it.
    sys.setswitchinterval(0.0005)
    Connection.timeout = settings.client_timeout_seconds
    Connection.min_rate = settings.min_client_bytes_per_second
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    app = create_app(settings)
    # The libraries' objects live for ever; passing over them keeps collections short.
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()
    return with_short_way(app, app.state.context)


def _end_with_supervisor() -> None:
    """A worker that outlived its supervisor would keep the port from the next one."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
