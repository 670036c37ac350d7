"""Replies about jobs, datasets and health."""

from datetime import datetime
from typing import Literal

from ridgeline.schemas.base import Problem, Reply
from ridgeline.schemas.evaluation import Evaluation
from ridgeline.schemas.models import Model, Page
from ridgeline.schemas.results import BiasVariance, CvResult, LearningCurve


class Accepted(Reply):
    """The request is stored, and will run as a job."""

    job_id: str
    """Poll GET /jobs/{job_id}."""


class Job(Reply):
    """A request that runs in the background."""

    job_id: str
    """The job's id."""
    operation: str
    """The route that it runs."""
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    """Where it stands."""
    progress: float
    """The share that is done, from 0 to 1."""
    attempts: int
    """How often it has been started. A worker that dies costs one."""
    created_at: datetime
    """When it was accepted."""
    finished_at: datetime | None
    """When it ended."""
    result: Model | CvResult | LearningCurve | BiasVariance | Evaluation | None
    """What the route would have replied."""
    error: Problem | None
    """Why it failed."""


class DatasetColumn(Reply):
    """A stored column."""

    name: str
    """Its name."""
    type: str
    """`number`, `date`, `text` or `nested`. Text is judged when it is fitted, as in any table."""


class Dataset(Reply):
    """A stored or registered table."""

    dataset_id: str
    """Give this in place of a table."""
    created_at: datetime
    """When it was stored."""
    uri: str | None
    """Where a registered dataset lies; null for an upload."""
    n_rows: int
    """The number of rows."""
    n_parts: int
    """The number of Parquet files."""
    columns: list[DatasetColumn]
    """The columns, in order."""


class DatasetPage(Page):
    """One page of datasets, newest first."""

    datasets: list[Dataset]
    """The datasets."""


class Health(Reply):
    """The service is well."""

    status: Literal["live", "ready"]
    """What was asked."""
