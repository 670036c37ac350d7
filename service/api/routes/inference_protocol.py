"""The routes of the Open Inference Protocol, version 2."""

from fastapi import APIRouter, Request, Response

from ridgeline import __version__
from service.api.body import intake
from service.api.body.upload import JSON, Upload, unwrap_in_memory
from service.api.context import AppServices, context_of
from service.api.exchange import header
from service.api.openapi import takes
from service.api.routes.parameters import ModelName, VersionOrAlias
from service.api.routes.predictions import is_light, is_small, loaded_model
from service.operations import inference_protocol as protocol
from service.schemas import v2

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


@router.get("")
async def server_metadata() -> v2.V2Server:
    """The server's name and version."""
    return v2.V2Server(name="ridgeline", version=__version__, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    """The process answers."""
    return {"live": True}


@router.get("/health/ready")
def server_ready(services: AppServices) -> dict[str, bool]:
    """The store answers too."""
    services.database.ping()
    return {"ready": True}


@router.get("/models/{name}")
def model_metadata(name: ModelName, services: AppServices) -> v2.V2Model:
    """The inputs and outputs of the newest version."""
    return protocol.metadata(services, services.registry.get(name))


@router.get("/models/{name}/versions/{version}")
def version_metadata(name: ModelName, version: VersionOrAlias, services: AppServices) -> v2.V2Model:
    """The inputs and outputs of one version."""
    return protocol.metadata(services, services.registry.get(protocol.reference(name, version)))


@router.get("/models/{name}/ready")
def model_ready(name: ModelName, services: AppServices) -> v2.V2Ready:
    """Whether the model exists."""
    services.registry.get(name)
    return v2.V2Ready(name=name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
def version_ready(name: ModelName, version: VersionOrAlias, services: AppServices) -> v2.V2Ready:
    """Whether the version exists."""
    services.registry.get(protocol.reference(name, version))
    return v2.V2Ready(name=name, ready=True)


@router.post(
    "/models/{name}/infer", response_model=v2.V2Response, openapi_extra=takes(v2.V2Request)
)
async def infer(name: ModelName, request: Request) -> Response:
    """Predict with the newest version."""
    return await _infer(request, name)


@router.post(
    "/models/{name}/versions/{version}/infer",
    response_model=v2.V2Response,
    openapi_extra=takes(v2.V2Request),
)
async def infer_version(name: ModelName, version: VersionOrAlias, request: Request) -> Response:
    """Predict with one version."""
    return await _infer(request, protocol.reference(name, version))


async def _infer(request: Request, reference: str) -> Response:
    context = context_of(request)
    services, loaded = context.services, await loaded_model(request, reference)
    length = header(request, b"inference-header-content-length")
    json_length = (
        int(length) if length.isascii() and length.isdigit() and len(length) < 19 else None
    )
    upload = Upload(JSON, header(request, b"content-encoding").lower(), [])
    upload.check_format()

    def act() -> protocol.Inferred:
        limit = services.settings.max_body_bytes
        body = unwrap_in_memory(upload, limit)[0] if upload.is_compressed else upload.body
        return protocol.infer(services, loaded, body, json_length)

    upload.body = await intake.receive(request)
    is_quick = is_small(upload) and is_light(loaded, upload)
    found = act() if is_quick else await intake.run(request, services.capacity.batches, act)
    context.telemetry.predicted(found.n_rows, found.flag_counts)
    if not found.binary:
        return Response(found.body, media_type=JSON)
    headers = {"inference-header-content-length": str(len(found.body))}
    return Response(found.body + found.binary, 200, headers, "application/octet-stream")
