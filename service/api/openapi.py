"""The OpenAPI description. Routes that read their own bodies get theirs from the same models."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ridgeline.schemas.base import Problem
from ridgeline.schemas.options import container_of
from service.api.body.upload import FORM, JSON, MEDIA_TYPES
from service.api.replies import PROBLEM
from service.schemas.v2 import V2Error

Json = dict[str, Any]

BINARY = {"type": "string", "format": "binary"}
_REFERENCE = "#/components/schemas/{model}"
_MEANINGS = {
    "400": "The body cannot be parsed.",
    "401": "No valid key.",
    "403": "The key, the origin or the location is not allowed.",
    "404": "Nothing is stored under that name.",
    "409": "The request clashes with what is stored.",
    "413": "Past a size limit.",
    "415": "A Content-Type that is not read.",
    "422": "The content is wrong; `detail` says where, and how to fix it.",
    "429": "Busy. Retry after `Retry-After` seconds.",
    "503": "Storage, memory or time ran out. Retry after `Retry-After` seconds.",
}
_FORM_FIELDS = "Any option of the query string may also be a field beside `file`."


class Takes:
    """What a route reads for itself: a JSON body, and with `options` also any file."""

    def __init__(
        self, body: type[BaseModel], options: type[BaseModel] | None = None, fitting: bool = False
    ) -> None:
        self.body, self.options, self.fitting = body, options, fitting

    def described(self, schemas: Json) -> Json:
        content: Json = {JSON: {"schema": _reference(self.body)}}
        parameters = list(_FITTING_HEADERS) if self.fitting else []
        if self.options is not None:
            known = schemas[self.body.__name__]["properties"]
            fields = {
                name: _as_text(known[name], field.annotation)
                for name, field in self.options.model_fields.items()
            }
            parameters += [
                {
                    "name": name,
                    "in": "query",
                    "description": f"{schema['description']}",
                    "schema": _no_default(schema),
                }
                for name, schema in fields.items()
            ]
            part = BINARY | {
                "description": "The table: CSV, Parquet, Arrow or xlsx, gzipped or not. Give the "
                "options, such as `target` or `model_id`, under Parameters."
            }
            # Options stay in the query string: /docs would fill in and send every field of a form.
            form = {"type": "object", "properties": {"file": part}, "required": ["file"]}
            content[FORM] = {"schema": form | {"description": _FORM_FIELDS}}
            content |= {media_type: {"schema": BINARY} for media_type in MEDIA_TYPES}
        return {"requestBody": {"required": True, "content": content}, "parameters": parameters}


_FITTING_HEADERS = [
    {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    for name, description in (
        ("Prefer", "`respond-async` runs the request as a job, and replies 202."),
        (
            "Idempotency-Key",
            "A retry with the same key gets the first reply, and stores nothing new.",
        ),
    )
]

_taken: dict[str, Takes] = {}


def takes(
    body: type[BaseModel], options: type[BaseModel] | None = None, fitting: bool = False
) -> Json:
    """For a route's `openapi_extra`. The description is filled in when it is first asked for."""
    _taken[body.__name__] = Takes(body, options, fitting)
    return {"x-takes": body.__name__}


def describe_api(app: FastAPI) -> Json:
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        tags=app.openapi_tags,
    )
    models: list[type[BaseModel]] = [*(each.body for each in _taken.values()), Problem, V2Error]
    _, extra = models_json_schema(
        [(each, "validation") for each in models], ref_template=_REFERENCE
    )
    schemas = document["components"]["schemas"] | extra["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if name := operation.pop("x-takes", None):
                described = _taken[name].described(schemas)
                operation["requestBody"] = described["requestBody"]
                operation["parameters"] = operation.get("parameters", []) + described["parameters"]
            operation["responses"] |= _errors(path, method)
            if "/health/" in path:
                operation["security"] = []
    key = {
        "type": "http",
        "scheme": "bearer",
        "description": "Needed when the service has keys set.",
    }
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "securitySchemes": {"key": key},
    }
    return document | {"security": [{"key": []}, {}]}


def _errors(path: str, method: str) -> Json:
    statuses = ["503"] if "/health/" in path else ["401", "403", "404", "422", "503"]
    statuses += {
        "post": ["400", "409", "413", "415", "429"],
        "put": ["400", "413"],
        "delete": ["409"],
    }.get(method, [])
    media_type, model = (JSON, V2Error) if path.startswith("/v2") else (PROBLEM, Problem)
    content = {media_type: {"schema": _reference(model)}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted(statuses)
    }


def _as_text(schema: Json, annotation: Any) -> Json:
    """An option as a query string or a form carries it, where there is no null."""
    if container_of(annotation) is dict:
        return {"type": "string", "description": f"{schema['description']} As JSON text."}
    choices = [choice for choice in schema.get("anyOf", []) if choice != {"type": "null"}]
    if len(choices) > 1 and all("enum" in choice for choice in choices):
        choices = [{"type": "string", "enum": [word for each in choices for word in each["enum"]]}]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    return rest | (choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {})


def _no_default(schema: Json) -> Json:
    """Clients send the defaults that they are shown, which would clash with a JSON body's own."""
    return {key: value for key, value in schema.items() if key != "default"}


def _reference(model: type[BaseModel]) -> Json:
    return {"$ref": _REFERENCE.format(model=model.__name__)}
