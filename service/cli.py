"""The `ridgeline` command."""

import argparse
import gc
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from pydantic import ValidationError

from service import __version__
from service.runtime.heap import fit_heaps_to
from service.settings import Settings, is_loopback


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="ridgeline", description="A REST service for linear regression."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="run the service; settings are RIDGELINE_* variables")
    serve.add_argument(
        "--host", default="127.0.0.1", help="the address to bind (default: %(default)s)"
    )
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.add_argument("--workers", type=int, default=1, help="processes (default: %(default)s)")
    commands.add_parser("openapi", help="print the OpenAPI description")
    arguments = parser.parse_args()
    if arguments.command == "serve":
        os.environ["RIDGELINE_WORKERS"] = str(arguments.workers)
    settings = _settings()
    if not os.access(Path(__file__).parent, os.W_OK):
        # Numba reads this on import, which is why the app is imported late.
        os.environ.setdefault("NUMBA_CACHE_DIR", str(settings.data_dir / "kernels"))
    if arguments.command == "serve":
        _serve(settings, arguments.host, arguments.port)
    else:
        from service.app import create_app

        print(json.dumps(create_app(settings).openapi(), indent=1, ensure_ascii=False))


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        sys.exit(
            "\n".join(
                f"RIDGELINE_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors()
            )
        )


def _serve(settings: Settings, host: str, port: int) -> None:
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
