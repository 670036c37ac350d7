"""The reply about a model on new rows."""

from typing import Literal

from ridgeline.schemas.base import Family, IfAny, Reply
from ridgeline.schemas.models import Finding, Labelled, Scores


class Drift(Reply):
    """How one column differs from training."""

    score: float
    """From 0 to 1: the largest change in the share of rows in some range, or some levels."""
    drifted: bool
    """Whether the change is both large enough to matter and beyond chance."""
    change: Literal["values", "levels", "gaps", "unseen_levels"] | None
    """What has drifted."""
    shift: float
    """How far the column's contribution to the predictions has moved, on the link's scale."""


class Comparison(Labelled):
    """The other model, on the same rows."""

    metrics: Scores
    """Its errors."""
    loss: Literal["deviance", "squared_error"]
    """What is compared. Models of two families are compared by squared error."""
    difference: float
    """This model's mean loss less the other's, so below zero if this one is better."""
    se_difference: float | None
    """Its standard error, from the differences row by row."""
    winner: str | None
    """The id of the better model, if the difference is over two standard errors."""


class Evaluation(Labelled):
    """How a model does on new rows, and how those differ from its training rows."""

    family: Family
    """The model's loss, which `deviance` is of."""
    n_rows: int
    """The rows in the table."""
    drift: dict[str, Drift]
    """By column: those that have drifted first, and then by falling `shift`."""
    flag_counts: dict[str, int]
    """The flags that /predict gives these rows."""
    findings: list[Finding]
    """What to know and do. A model that is still good has none."""
    metrics: IfAny[Scores]
    """The errors, if the table has the target."""
    weight_column: IfAny[str]
    """The column that weighted them."""
    coverage: IfAny[float]
    """The share of targets inside the 90% interval, if the model has one."""
    comparison: IfAny[Comparison]
    """With `compare_to`, which model is better."""
