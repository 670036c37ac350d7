"""A request as it arrived, opened into its options and its table, whatever carried them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any, Generic, TypeVar, get_args, get_origin

import msgspec
from pydantic import TypeAdapter, ValidationError

from service.errors import InvalidError, RidgelineError, UnsupportedFormatError, shown
from service.formats import files, json_body
from service.formats.envelope import GZIP_MAGIC, Form, blocks, gunzipped
from service.formats.files import Loaded
from service.formats.hints import Hints
from service.schemas.base import Input, check_known, validate
from service.schemas.bodies import Rows
from service.table import Table
from service.work import claim_memory

Options = TypeVar("Options", bound=Input)


class Upload(msgspec.Struct):
    """All that a request's answer depends on. A job stores this and runs it later."""

    content_type: str
    content_encoding: str
    query: list[tuple[str, str]]
    body: bytes = b""

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()

    def check_format(self) -> None:
        if self.media_type not in (files.JSON, files.FORM):
            files.format_of(self.media_type)
        if self.content_encoding not in ("", "identity", "gzip", "x-gzip"):
            raise UnsupportedFormatError(
                "unsupported_encoding", "The only Content-Encoding is gzip."
            )

    @property
    def is_compressed(self) -> bool:
        return "gzip" in self.content_encoding


@dataclass(slots=True)
class Submission(Generic[Options]):
    options: Options
    # The table: a JSON body's fields, or a file in some format.
    fields: dict[str, msgspec.Raw]
    file: tuple[bytes, files.Format] | None = None
    loaded: Loaded | None = None

    @classmethod
    def of(cls, upload: Upload, model: type[Options], max_bytes: int) -> "Submission[Options]":
        body = inflated(upload.body, max_bytes) if upload.is_compressed else upload.body
        media_type = upload.media_type
        if media_type == files.JSON:
            return cls._of_json(body, upload.query, model)
        if media_type != files.FORM:
            return cls(
                options_from_text(upload.query, model),
                {},
                (body, files.format_of(media_type)) if body else None,
            )
        claim_memory(2 * len(body))
        sink = BytesIO()
        form = Form(sink).read(upload.content_type, blocks(BytesIO(body)))
        body = sink.getvalue()
        body = inflated(body, max_bytes) if body.startswith(GZIP_MAGIC) else body
        options = options_from_text([*upload.query, *form.fields], model)
        return cls(options, {}, (body, files.recognize(body[:64])) if body else None)

    @classmethod
    def _of_json(
        cls, body: bytes, query: list[tuple[str, str]], model: type[Options]
    ) -> "Submission[Options]":
        fields = json_body.split_fields(body)
        table = {
            key: raw
            for key in ("X", "y", "data", "feature_names")
            if (raw := fields.pop(key, _NULL)) != _NULL
        }
        check_known(fields, model)
        values = json_body.decode_fields(fields)
        if query:
            values = _from_text(query, model, values)
        return cls(validate(model, values), table)

    @property
    def has_table(self) -> bool:
        return bool(self.file or self.fields)

    def table(
        self, hints: Hints, target: str | None = None, features: Sequence[str] | None = None
    ) -> Table:
        """`target` names `y` if one is wanted, and `features` name the columns of a bare `X`."""
        fields = self.fields
        if self.file:
            self.loaded = files.read_file(*self.file, hints)
            return self.loaded.table
        if fields.keys() == {"data"}:
            return json_body.read_data(fields["data"], hints)
        if not fields:
            raise InvalidError(
                "empty_table",
                "There is no table: the file is empty, or the body has no `X` or `data`.",
            )
        if "X" not in fields or "data" in fields or ("y" in fields) != (target is not None):
            matrix = "`X` with `y`" if target is not None else "`X`"
            raise InvalidError(
                "invalid_body", f"Send one table: {matrix}, or `data`, or a file, or `dataset_id`."
            )
        if "feature_names" in fields:
            names = json_body.decode_field("feature_names", fields["feature_names"])
            features = validate(Rows, {"feature_names": names}).feature_names
        return json_body.read_matrix(fields["X"], fields.get("y"), features, target or "")

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Add the file's line to any refusal that names a row."""
        try:
            yield
        except RidgelineError as error:
            if self.loaded and error.row is not None and error.line is None:
                error.line = self.loaded.line_of(error.row)
            raise


_NULL = msgspec.Raw(b"null")


def inflated(body: bytes, max_bytes: int) -> bytes:
    # Measured first, so that a bomb is refused without being held.
    claim_memory(2 * sum(map(len, gunzipped(BytesIO(body), max_bytes))))
    return b"".join(gunzipped(BytesIO(body), max_bytes))


def options_from_text(pairs: Iterable[tuple[str, str]], model: type[Options]) -> Options:
    return validate(model, _from_text(pairs, model, {}))


def _from_text(
    pairs: Iterable[tuple[str, str]], model: type[Input], given: dict[str, Any]
) -> dict[str, Any]:
    """`given` with these options added. Lists repeat their key, and objects are JSON text."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        texts.setdefault(name, []).append(text)
    check_known(texts, model)
    values = dict(given)
    for name, repeats in texts.items():
        shape, convert = _converter(model, name)
        if name in given or (len(repeats) > 1 and shape is not list):
            raise InvalidError("invalid_option", f"The option {shown(name)} is given twice.")
        if shape is dict:
            values[name] = json_body.decode_field(name, msgspec.Raw(repeats[0].encode()))
            continue
        values[name] = repeats if shape is list else repeats[0]
        # What does not convert stays text, for validation to refuse in its own words.
        with suppress(ValidationError):
            values[name] = convert.validate_python(values[name])
    return values


@cache
def _converter(model: type[Input], name: str) -> tuple[type | None, TypeAdapter[Any]]:
    annotation: Any = model.model_fields[name].annotation
    return container_of(annotation), TypeAdapter(annotation)


def container_of(annotation: Any) -> type | None:
    """Whether an option is a list, an object or neither."""
    if get_origin(annotation) in (list, dict):
        return get_origin(annotation)  # type: ignore[no-any-return]
    return next(filter(None, map(container_of, get_args(annotation))), None)
