"""The client. Each method is one route, and takes that route's options by their own names."""

import os
import warnings
from typing import Any, Literal, Self, TypeVar, cast
from urllib.parse import quote

import httpx
from pydantic import BaseModel, PrivateAttr, ValidationError
from rich.console import RenderableType

from ridgeline import summaries
from ridgeline.connection import Connection, once
from ridgeline.errors import FlagWarning, RidgelineError
from ridgeline.jobs import Job
from ridgeline.schemas import evaluation, models, results
from ridgeline.schemas.models import Alias, Labelled, ModelEntry, ModelPage
from ridgeline.schemas.resources import Dataset
from ridgeline.tables import JSON, Table, carry

Parsed = TypeVar("Parsed", bound=BaseModel)
Route = Literal["fit", "cv", "evaluate", "learning-curve", "bias-variance"]


class Model(summaries.Shown, models.Model):
    """A stored model. Its methods are the client's, for this very version."""

    _source: "Client | None" = PrivateAttr(None)

    @property
    def _client(self) -> "Client":
        if self._source is None:
            raise ValueError("An unpickled model has no client. Use `client.model(its.model_id)`.")
        return self._source

    def __getstate__(self) -> dict[Any, Any]:
        """A pickle holds no connection, and no key."""
        return super().__getstate__() | {"__pydantic_private__": {"_source": None}}

    def __rich__(self) -> RenderableType:
        return summaries.of_model(self)

    def predict(self, table: Table, **options: Any) -> Any:
        return self._client.predict(self, table, **options)

    def evaluate(self, table: Table, **options: Any) -> "Evaluation":
        return self._client.evaluate(self, table, **options)

    def promote(self, alias: str = "production") -> Alias:
        return self._client.promote(self, alias)

    def sql(self, dialect: str | None = None, table: str | None = None) -> str:
        return self._client.export(self, format="sql", dialect=dialect, table=table)

    def report(self) -> str:
        return self._client.report(self)


class Evaluation(summaries.Shown, evaluation.Evaluation):
    def __rich__(self) -> RenderableType:
        return summaries.of_evaluation(self)


class CvResult(results.CvResult):
    model: Model | None


class Models(summaries.Shown, list[ModelEntry]):
    def __rich__(self) -> RenderableType:
        return summaries.of_list(self)


# A model; or its id, `name` for the newest version, `name:3` or `name@alias`.
Reference = Labelled | str
_RESULTS: dict[Route, type[BaseModel]] = {
    "fit": Model,
    "cv": CvResult,
    "evaluate": Evaluation,
    "learning-curve": results.LearningCurve,
    "bias-variance": results.BiasVariance,
}


class Client:
    """Talks to the server at `url`. With none, it runs the service itself on the data folder.

    A table is a path; a pandas, Polars or Arrow table; a list of records or a dict of columns; or
    a dataset. `ridgeline.schemas.options` describes every option.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        retries: int = 3,
        timeout: float | None = 660,
    ) -> None:
        self._connection = Connection(url, key, data_dir, retries, timeout)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def fit(self, table: Table, target: str | None = None, **options: Any) -> Model:
        """Fit a model and store it. `progress=True`, here and below, runs a job and shows a bar."""
        return cast("Model", self._run("fit", table, target=target, **options))

    def cv(self, table: Table, target: str | None = None, **options: Any) -> CvResult:
        """Compare methods and penalties by cross-validation, and store the best model."""
        return cast("CvResult", self._run("cv", table, target=target, **options))

    def learning_curve(
        self, table: Table, target: str | None = None, **options: Any
    ) -> results.LearningCurve:
        """Would more rows help?"""
        return cast(
            "results.LearningCurve", self._run("learning-curve", table, target=target, **options)
        )

    def bias_variance(
        self, table: Table, target: str | None = None, **options: Any
    ) -> results.BiasVariance:
        """Split the error into variance and the rest."""
        return cast(
            "results.BiasVariance", self._run("bias-variance", table, target=target, **options)
        )

    def evaluate(self, model: Reference, table: Table, **options: Any) -> Evaluation:
        """A model's errors on new rows, and how those rows have drifted."""
        return cast("Evaluation", self._run("evaluate", table, model_id=model, **options))

    def submit(self, route: Route, table: Table, **options: Any) -> Job[Any]:
        """Start a job, and come back at once."""
        reply = self._post(route, table, options, once() | {"prefer": "respond-async"})
        return Job(self._connection, reply, lambda body: self._parsed(_RESULTS[route], body))

    def predict(self, model: Reference, table: Table, flags: bool = False, **options: Any) -> Any:
        """One prediction for each row: a column of the table's own kind, or else a list.

        With `flags`, `interval`, `explain` or `keep`, it is a frame with those columns too; or for
        a table that is no frame, a `Prediction`.
        """
        carried = carry(table)
        reply = self._connection.post(
            "/predict", carried, _named(options | {"model_id": model}), {"accept": carried.accept}
        )
        is_bare = not (flags or any(options.get(name) for name in ("interval", "explain", "keep")))
        if is_bare and (flagged := _surprises(reply)):
            advice = "Pass flags=True to see which, or strict=True to refuse them."
            warnings.warn(
                f"Some cells are not as in training ({flagged}). {advice}", FlagWarning, 2
            )
        if carried.to_frame is None:
            found = self._parsed(results.Prediction, reply.content)
            return found.predictions if is_bare else found
        frame = carried.to_frame(reply.content)
        return frame["prediction"] if is_bare else frame

    def predict_as(
        self, media_type: str, model: Reference, table: Table, **options: Any
    ) -> httpx.Response:
        """The service's own reply, in CSV, Arrow or JSON."""
        return self._post("predict", table, options | {"model_id": model}, {"accept": media_type})

    def model(self, model: Reference) -> Model:
        return self._parsed(Model, self._connection.send("GET", _path(model)).content)

    def models(self, name: str | None = None) -> Models:
        """Every model, newest first; with `name`, the versions of that name."""
        found, offset = Models(), cast("int | None", 0)
        while offset is not None:
            query = {"limit": 1000, "offset": offset} | ({"name": name} if name else {})
            reply = self._connection.send("GET", "/models", params=query)
            page = self._parsed(ModelPage, reply.content)
            found += page.models
            offset = page.next_offset
        return found

    def promote(self, model: Reference, alias: str = "production") -> Alias:
        """Point an alias at this version. Promoting an older one rolls back."""
        label = self.model(model) if isinstance(model, str) else model
        if label.name is None:
            raise RidgelineError(
                "unnamed_model", "Only a model that was fitted with a `name` can have an alias."
            )
        path = f"{_path(label.name)}/aliases/{quote(alias, safe='')}"
        reply = self._connection.send("PUT", path, json={"version": label.version})
        return self._parsed(Alias, reply.content)

    def delete(self, model: Reference | Dataset) -> None:
        path = f"/datasets/{model.dataset_id}" if isinstance(model, Dataset) else _path(model)
        self._connection.send("DELETE", path)

    def export(self, model: Reference, **options: str | None) -> str:
        """The model as JSON; or with `format="sql"`, a `dialect` and a `table`, as one SELECT."""
        query = {name: value for name, value in options.items() if value is not None}
        return self._connection.send("GET", _path(model) + "/export", params=query).text

    def import_model(self, exported: str, name: str | None = None) -> Model:
        """Store what `export` gave as JSON."""
        headers, query = once() | {"content-type": JSON}, {"name": name} if name else {}
        reply = self._connection.send(
            "POST", "/models/import", headers, params=query, content=exported
        )
        return self._parsed(Model, reply.content)

    def report(self, model: Reference) -> str:
        """One self-contained page of HTML."""
        return self._connection.send("GET", _path(model) + "/report").text

    def upload(self, table: Table, **options: Any) -> Dataset:
        """Store a table of any size, to use in place of one."""
        return self._parsed(Dataset, self._post("datasets", table, options, once()).content)

    def _run(self, route: Route, table: Table, progress: bool = False, **options: Any) -> BaseModel:
        if not progress:
            reply = self._post(route, table, options, once() if route in ("fit", "cv") else {})
            return self._parsed(_RESULTS[route], reply.content)
        job: Job[BaseModel] = self.submit(route, table, **options)
        try:
            return job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise

    def _post(
        self, route: str, table: Table, options: dict[str, Any], headers: dict[str, str]
    ) -> httpx.Response:
        return self._connection.post(f"/{route}", carry(table), _named(options), headers)

    def _parsed(self, kind: type[Parsed], body: bytes) -> Parsed:
        try:
            found = kind.model_validate_json(body)
        except ValidationError as error:
            raise RidgelineError(
                "unexpected_reply",
                "The reply is not one that this client knows. Check the URL, and that the client "
                "is as new as the server.",
            ) from error
        model = found.model if isinstance(found, CvResult) else found
        if isinstance(model, Model):
            model._source = self
        return found


def _named(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.model_id if isinstance(value, Labelled) else value
        for name, value in options.items()
    }


def _path(model: Reference) -> str:
    reference = model if isinstance(model, str) else model.model_id
    return "/models/" + quote(reference or " ", safe=":@").replace(".", "%2E")


def _surprises(reply: httpx.Response) -> str:
    """The counts of flags, but for gaps, which a model is fitted to expect."""
    counts = reply.headers.get("ridgeline-flags", "").split(", ")
    return ", ".join(each for each in counts if not each.startswith("imputed"))
