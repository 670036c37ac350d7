"""The `ridgeline` command as the whole package has it: the client's commands, and the server."""

import gc
import json
import os
import sys
from argparse import Namespace
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ridgeline import cli
from service.errors import InvalidError

if TYPE_CHECKING:
    from service.settings import Settings


def main() -> None:
    cli.main(_add_commands)


def _add_commands(commands: Any) -> None:
    serve = commands.add_parser("serve", help="run the service; settings are RIDGELINE_* variables")
    serve.add_argument(
        "--host", default="127.0.0.1", help="the address to bind (default: %(default)s)"
    )
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.add_argument("--workers", type=int, default=1, help="processes (default: %(default)s)")
    serve.set_defaults(run=_serve)
    commands.add_parser("openapi", help="print the OpenAPI description").set_defaults(run=_openapi)


def _openapi(_: Namespace) -> None:
    settings = _settings()
    from service.app import create_app

    print(json.dumps(create_app(settings).openapi(), indent=1, ensure_ascii=False))


def _settings() -> "Settings":
    """Everything is imported late, so that `--help` answers at once."""
    from service.settings import read_settings

    try:
        return read_settings()
    except InvalidError as error:
        sys.exit(error.detail)


def _serve(arguments: Namespace) -> None:
    import uvicorn

    from service.runtime.heap import fit_heaps_to
    from service.settings import is_loopback

    os.environ["RIDGELINE_WORKERS"] = str(arguments.workers)
    settings, host, port = _settings(), arguments.host, arguments.port
    if not (is_loopback(host) or settings.has_keys or settings.allow_anonymous):
        sys.exit(
            f"Refusing to serve on {host} with no keys. Set RIDGELINE_API_KEYS, or set "
            "RIDGELINE_ALLOW_ANONYMOUS=true if everyone who can reach it may use it."
        )
    print(
        f"Ridgeline is starting on http://{host}:{port} (a first start compiles for a minute)",
        flush=True,
    )
    # Collecting garbage during the imports finds none, and takes a quarter of the start.
    gc.disable()
    fit_heaps_to(settings.max_memory_bytes // settings.workers)
    with ExitStack() as cleanup:
        if settings.workers > 1:
            metrics = cleanup.enter_context(TemporaryDirectory(prefix="ridgeline-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
            # Compiled once here, and not by every worker under the supervisor's health check.
            import service.app  # noqa: F401

            gc.enable()
        uvicorn.run(
            "service.app:create_worker",
            factory=True,
            host=host,
            port=port,
            workers=settings.workers,
            http="service.api.connection:Connection",
            ws="none",
            timeout_keep_alive=settings.keep_alive_seconds,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=round(settings.drain_seconds),
            timeout_worker_healthcheck=60,
        )
