"""JSON bodies: a route's options with the table beside them. They document; formats/ reads."""

import json
from pathlib import Path

from pydantic import ConfigDict

from ridgeline.schemas import options
from ridgeline.schemas.base import ColumnNames, Input
from ridgeline.schemas.models import ModelExport

Cell = float | str | bool | None


class Rows(Input):
    X: list[list[float | None]] | None = None
    """The table as rows of numbers, with null for a gap. To predict, in the model's order."""
    feature_names: ColumnNames | None = None
    """The names of the columns of `X`. To fit, the default is x1, x2, …"""
    data: list[dict[str, Cell]] | dict[str, list[Cell]] | None = None
    """The table as a list of records, or as an object of columns."""


class TrainingRows(Rows):
    y: list[float | None] | list[bool | None] | list[str | None] | None = None
    """The target for each row of `X`."""


_HOMES = {
    "area": [50, 62, 71, 80, 88, 95, 104, 118, 126, 140, 151, 165],
    "age": [31, 12, 45, 8, 22, 50, 3, 27, 16, 39, 6, 20],
    "price": [151, 204, 183, 262, 259, 247, 338, 341, 379, 388, 470, 489],
}
_NEW_HOMES = {
    "area": [58, 77, 99, 121, 147],
    "age": [20, 35, 14, 41, 9],
    "price": [186, 215, 305, 330, 452],
}


def _example(**body: object) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})  # type: ignore[list-item]


class FitRequest(options.FitOptions, TrainingRows):
    """A table and how to fit it."""

    model_config = _example(data=_HOMES, target="price", method="ridge", name="homes")


class CvRequest(options.CvOptions, TrainingRows):
    """A table and the candidates to compare on it."""

    model_config = _example(data=_HOMES, target="price", folds=4, n_alphas=10)


class LearningCurveRequest(options.LearningCurveOptions, TrainingRows):
    """A table and the model to refit on more and more of it."""

    model_config = _example(data=_HOMES, target="price", folds=4)


class BiasVarianceRequest(options.BiasVarianceOptions, TrainingRows):
    """A table and the model to refit on resamples of it."""

    model_config = _example(data=_HOMES, target="price", resamples=50)


class PredictRequest(options.PredictOptions, Rows):
    """A model and the rows to predict. The example uses the model that /fit's example stores."""

    model_config = _example(model_id="homes", data=[{"area": 100, "age": 10}])


class EvaluateRequest(options.EvaluateOptions, TrainingRows):
    """A model and new rows. The example uses the model that /fit's example stores."""

    model_config = _example(model_id="homes", data=_NEW_HOMES)


class DatasetRequest(options.DatasetOptions, TrainingRows):
    """A table to store, or the `uri` of Parquet files to register."""

    model_config = _example(data=_HOMES)


class ImportRequest(ModelExport):
    """What GET /models/{model_id}/export gave. The example is a line through three points."""

    model_config = _example(**json.loads(Path(__file__).with_name("line.json").read_text()))
