"""An upload opened into its options and its table, whatever carried them."""

from functools import lru_cache
from typing import Any

import msgspec

from service.api.body.query import Options, options_from_text, values_from_text
from service.api.body.upload import Upload, unwrap_in_memory
from service.formats.json import body as json_body
from service.formats.payload import Payload
from service.operations import jobs
from service.operations.dispatch import OPERATIONS, perform
from service.operations.outcome import Committed, Outcome, Recorder
from service.operations.services import Services
from service.schemas.bodies import Rows
from service.schemas.validation import check_known, validate

_NULL = msgspec.Raw(b"null")


def open_upload(upload: Upload, model: type[Options], max_bytes: int) -> tuple[Options, Payload]:
    if upload.is_plain_json:
        return open_json(upload.body, upload.query, model)
    body, found = unwrap_in_memory(upload, max_bytes)
    if found.format is None:
        return open_json(body, found.options, model)
    payload = Payload(
        file=(body, found.format) if body else None,
        charset=found.charset,
        file_name=found.file_name,
    )
    return options_from_text(found.options, model), payload


def open_json(
    body: bytes, query: list[tuple[str, str]], model: type[Options]
) -> tuple[Options, Payload]:
    fields = json_body.split_fields(body)
    payload = Payload(
        {key: raw for key in ("X", "y", "data") if (raw := fields.pop(key, _NULL)) != _NULL}
    )
    if (names := fields.pop("feature_names", None)) is not None:
        given = json_body.decode_fields({"feature_names": names})
        payload.feature_names = validate(Rows, given).feature_names
    if not query and fields.keys() == {"model_id"} and len(fields["model_id"]) < 200:
        return _naming_a_model(model, bytes(fields["model_id"])), payload
    return _options(model, fields, query), payload


def _options(
    model: type[Options], fields: dict[str, msgspec.Raw], query: list[tuple[str, str]]
) -> Options:
    check_known(fields, model)
    values = json_body.decode_fields(fields)
    return validate(model, values_from_text(query, model, values) if query else values)


@lru_cache(maxsize=1024)
def _naming_a_model(model: type[Any], reference: bytes) -> Any:
    """Most predictions have no other option, and repeat this one."""
    return _options(model, {"model_id": msgspec.Raw(reference)}, [])


def submit_upload(
    services: Services, name: str, upload: Upload, record: Recorder | None
) -> Committed:
    """Store a request as a job. Wrong options are refused now, not later."""
    open_upload(upload, OPERATIONS[name].options, services.settings.max_body_bytes)
    return jobs.submit(services, name, upload.without_body(), upload.body, record)


def perform_upload(services: Services, name: str, upload: Upload) -> Outcome:
    """Run an operation on a request. A direct one and a job both come through here."""
    options, payload = open_upload(
        upload, OPERATIONS[name].options, services.settings.max_body_bytes
    )
    return perform(services, name, options, payload)
