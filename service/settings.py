"""The environment. Every setting is a RIDGELINE_* variable, and docs/operating.md lists them."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.errors import InvalidError
from service.runtime.container import usable_memory


def _split(value: object) -> object:
    return (
        [item.strip() for item in value.split(",") if item.strip()]
        if isinstance(value, str)
        else value
    )


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RIDGELINE_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("ridgeline-data")
    database_url: str | None = Field(default=None, repr=False)
    data_roots: CommaList = []
    dask_scheduler: str | None = None

    api_keys: CommaList = Field(default=[], repr=False)
    predict_keys: CommaList = Field(default=[], repr=False)
    allow_anonymous: bool = False
    allowed_hosts: CommaList = []

    max_body_bytes: PositiveInt = 1 << 30
    max_dataset_bytes: PositiveInt = 64 << 30
    max_running_fits: PositiveInt = 2
    max_waiting_fits: int = Field(default=64, ge=0)
    max_memory_bytes: PositiveInt = Field(default_factory=lambda: usable_memory() // 2)
    max_queued_jobs: PositiveInt = 1000
    model_cache_bytes: PositiveInt = 64 << 20
    # `ridgeline serve --workers` sets this, so that the workers divide the memory between them.
    workers: PositiveInt = 1

    fit_timeout_seconds: PositiveFloat = 600
    job_timeout_seconds: PositiveFloat = 86_400
    job_lease_seconds: PositiveFloat = 8
    retention_seconds: PositiveFloat = 86_400
    drain_seconds: PositiveFloat = 25
    client_timeout_seconds: PositiveFloat = 20
    min_client_bytes_per_second: PositiveInt = 4096
    keep_alive_seconds: PositiveInt = 75

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_settings(**overrides: Any) -> Settings:
    """Call this before any kernel is imported, because Numba reads its cache's place only then."""
    try:
        settings = Settings(**overrides)
    except ValidationError as error:
        faults = (
            f"RIDGELINE_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors()
        )
        raise InvalidError("invalid_setting", "\n".join(faults)) from None
    if not os.access(Path(__file__).parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(settings.data_dir.resolve() / "kernels"))
    return settings
