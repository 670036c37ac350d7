"""The client of Ridgeline, a service for regression. Start with `Client`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ridgeline.client import Client, Model
    from ridgeline.errors import FlagWarning, RefusedError, RidgelineError, UnreachableError
    from ridgeline.jobs import Job

__version__ = "0.1.0"
__all__ = [
    "Client",
    "FlagWarning",
    "Job",
    "Model",
    "RefusedError",
    "RidgelineError",
    "UnreachableError",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `ridgeline --help` and the service do not wait for httpx."""
    if name not in __all__:
        raise AttributeError(f"module 'ridgeline' has no attribute {name!r}")
    module = {"Client": "client", "Model": "client", "Job": "jobs"}.get(name, "errors")
    return getattr(import_module(f"ridgeline.{module}"), name)


def __dir__() -> list[str]:
    return __all__
