"""What the routes are handed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from service.api.telemetry import Telemetry
from service.operations.services import Services


@dataclass(frozen=True)
class Context:
    services: Services
    telemetry: Telemetry
    wake_jobs: Callable[[], None]


def context_of(request: Request) -> Context:
    return request.scope["ridgeline.context"]  # type: ignore[no-any-return]


async def _services(request: Request) -> Services:
    return context_of(request).services


AppServices = Annotated[Services, Depends(_services)]
