"""What each command does. Results go to standard output, and all else to standard error."""

import gc
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console

from ridgeline.client import Client
from ridgeline.errors import RefusedError, RidgelineError
from ridgeline.schemas.models import ModelPage
from ridgeline.tables import CSV, JSON, expanded
from ridgeline.wording import reference_of


def run(arguments: Namespace) -> None:
    try:
        command = _Command(arguments)
        with command.client:
            getattr(command, arguments.command)()
    except BrokenPipeError:
        raise
    except RefusedError as error:
        as_json = error.args[0].model_dump_json(exclude_none=True)
        sys.exit(as_json if "json" in arguments else f"ridgeline: {error}")
    except (RidgelineError, httpx.InvalidURL) as error:
        sys.exit(f"ridgeline: {error}")
    except UnicodeError:
        sys.exit("ridgeline: a key must be ASCII, and every other argument valid UTF-8.")
    except OSError as error:
        sys.exit(f"ridgeline: {error.filename or 'a file'}: {error.strerror}")


class _Command:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments, given = arguments, vars(arguments)
        self._options: dict[str, Any] = {
            name.removeprefix("option."): value
            for name, value in given.items()
            if name.startswith("option.")
        }
        self._wants_json = "json" in given
        self._url = given.get("url") or os.environ.get("RIDGELINE_URL") or None
        if "file" in given:
            expanded(arguments.file).stat()  # Told before the service takes time to load.
        # Collecting garbage during the imports finds none, and takes a quarter of the start.
        gc.disable()
        try:
            with _waiting("Starting. The first time, this compiles for a minute"):
                self.client = Client(self._url, given.get("key") or os.environ.get("RIDGELINE_KEY"))
            gc.freeze()
        finally:
            gc.enable()

    def fit(self) -> None:
        model = self._long(
            self.client.fit, self._arguments.file, **{"method": "auto"} | self._options
        )
        self._show(model)
        if not self._wants_json:
            where = ["--url", self._arguments.url] if "url" in self._arguments else []
            print("\nNext")
            for name, *rest in (["predict", "NEW.csv"], ["report"]):
                print(" ", shlex.join(["ridgeline", name, reference_of(model), *rest, *where]))

    def predict(self) -> None:
        given, media_type = self._arguments, JSON if self._wants_json else CSV
        reply = self.client.predict_as(media_type, given.model, given.file, **self._options)
        sys.stdout.buffer.write(reply.content)
        for header, note in (
            ("flags", "Flagged cells"),
            ("skipped-lines", "Lines skipped as notes"),
        ):
            if found := reply.headers.get(f"ridgeline-{header}"):
                print(f"{note}: {found}", file=sys.stderr)

    def evaluate(self) -> None:
        given = self._arguments
        self._show(self._long(self.client.evaluate, given.model, given.file, **self._options))

    def models(self) -> None:
        found = self.client.models(self._arguments.name)
        self._show(
            ModelPage(models=found, total=len(found), next_offset=None)
            if self._wants_json
            else found
        )

    def promote(self) -> None:
        alias = self.client.promote(self._arguments.model, self._arguments.alias)
        self._show(
            alias
            if self._wants_json
            else f"{alias.name}@{alias.alias} is now {reference_of(alias)}."
        )

    def export(self) -> None:
        given = self._arguments
        form = given.format or ("sql" if given.dialect or given.table else "json")
        text = self.client.export(
            given.model, format=form, dialect=given.dialect, table=given.table
        )
        sys.stdout.buffer.write(text.rstrip("\n").encode() + b"\n")

    def report(self) -> None:
        model, output = self.client.model(self._arguments.model), self._arguments.output
        page = model.report().encode()
        if output is None and not sys.stdout.isatty():
            sys.stdout.buffer.write(page)
            return
        path = Path(output or f"{model.model_id}.html")
        path.write_bytes(page)
        print(f"The report is in {path}.", file=sys.stderr)

    def _long(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """For someone who is watching, a server's work is a job with a bar."""
        if self._url:
            return method(*arguments, progress=sys.stderr.isatty(), **options)
        with _waiting("Working"):
            return method(*arguments, **options)

    def _show(self, result: Any) -> None:
        if self._wants_json:
            sys.stdout.buffer.write(result.model_dump_json().encode() + b"\n")
            return
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        width = None if sys.stdout.isatty() else 120
        Console(markup=False, highlight=False, emoji=False, width=width).print(result)


def _waiting(words: str) -> AbstractContextManager[object]:
    return Console(stderr=True).status(words) if sys.stderr.isatty() else nullcontext()
