"""The routes for those who operate the service."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ridgeline.schemas.resources import Health
from service.api.context import AppServices, context_of

router = APIRouter(tags=["Operating"])


@router.get("/health/live")
async def live() -> Health:
    """The process answers."""
    return Health(status="live")


@router.get("/health/ready")
def ready(services: AppServices) -> Health:
    """The store answers. The kernels were compiled before the port was opened."""
    services.database.ping()
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over all workers."""
    return Response(context_of(request).telemetry.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
