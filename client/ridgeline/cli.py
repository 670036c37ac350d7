"""The `ridgeline` command's arguments. Nothing slow is imported until a command needs it."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

from ridgeline import __version__

_MODEL = "a model's id, or name, name:3 or name@alias"
_FILE = "a table: CSV, Excel, Parquet, Arrow or JSON"
# The command fills these in itself.
_IMPLIED = ("model_id", "dataset_id")


def main(extend: Callable[[Any], None] = lambda _: None) -> None:
    """`extend` may add commands, each of which sets `run`."""
    parser = argparse.ArgumentParser(
        prog="ridgeline",
        description="Fit regression models that a person can read, and predict with them.",
        epilog="To start: ridgeline fit homes.csv --target price",
        parents=[_shared()],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_commands(commands, sys.argv[1:])
    extend(commands)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _shared() -> argparse.ArgumentParser:
    """These may stand before the command or after it."""
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument(
        "--url", help="a server (or RIDGELINE_URL); by default, the local data folder"
    )
    shared.add_argument("--key", help="the server's key (or RIDGELINE_KEY)")
    shared.add_argument("--json", action="store_true", help="print the service's JSON, for scripts")
    return shared


def _add_commands(commands: Any, words: Sequence[str]) -> None:
    def command(name: str, purpose: str, *places: str, schema: str | None = None) -> Any:
        parser = commands.add_parser(
            name, help=purpose, description=purpose, parents=[_shared()], allow_abbrev=False
        )
        parser.set_defaults(run=_run)
        for place in places:
            parser.add_argument(
                place, metavar=place.upper(), help=_MODEL if place == "model" else _FILE
            )
        if schema and name in words:
            _add_options(parser, schema)
        return parser

    command(
        "fit", "fit a model to a table, by default with method auto", "file", schema="FitOptions"
    )
    command(
        "predict",
        "write a prediction for each row, as CSV",
        "model",
        "file",
        schema="PredictOptions",
    )
    command(
        "evaluate",
        "score a model on new rows, and look for drift",
        "model",
        "file",
        schema="EvaluateOptions",
    )
    command("models", "list the models").add_argument(
        "name", nargs="?", help="list only its versions"
    )
    promote = command("promote", "point an alias at a version", "model")
    promote.add_argument("alias", nargs="?", default="production", help="default: %(default)s")
    export = command("export", "print a model as JSON, or as SQL", "model")
    export.add_argument(
        "--format", choices=["json", "sql"], help="sql if a dialect or table is given"
    )
    export.add_argument("--dialect", help="duckdb, postgres, sqlite, bigquery, snowflake, …")
    export.add_argument("--table", help="the table that the SQL reads")
    report = command("report", "write a model's report as one page of HTML", "model")
    report.add_argument(
        "-o", "--output", help="by default standard output, or in a terminal ID.html"
    )


def _add_options(parser: argparse.ArgumentParser, schema: str) -> None:
    """Each of a route's options. They travel as text, and the service judges them."""
    from ridgeline.schemas import options

    parser.usage = "%(prog)s " + "MODEL " * (schema != "FitOptions") + "FILE [options]"
    group = parser.add_argument_group("options of the service", argument_default=argparse.SUPPRESS)
    for name, field in getattr(options, schema).model_fields.items():
        if name in _IMPLIED:
            continue
        how: dict[str, Any] = {"metavar": "VALUE"}
        container = options.container_of(field.annotation)
        if field.annotation is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif container is list:
            how |= {"action": "extend", "nargs": "+"}
        elif container is dict:
            how = {"metavar": "JSON"}
            how |= {"nargs": "?", "const": "true"} if bool in get_args(field.annotation) else {}
        elif choices := _choices(field.annotation):
            how = {"metavar": "{" + ",".join(choices) + "}"}
        purpose = " ".join(field.description.split()).replace("%", "%%").replace("`", "")
        group.add_argument(
            f"--{name.replace('_', '-')}", dest=f"option.{name}", help=purpose, **how
        )


def _choices(annotation: Any) -> list[str]:
    """The words that an option may be, if it can be nothing else."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    parts = [_choices(each) for each in get_args(annotation) if each is not type(None)]
    return [word for part in parts for word in part] if all(parts) else []


def _run(arguments: argparse.Namespace) -> None:
    from ridgeline.commands import run

    run(arguments)
