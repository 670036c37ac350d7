"""Using a model from the pages: on one typed row, and on a file that keeps its own columns."""

from typing import Any

import msgspec
import numpy as np

from ridgeline.schemas.options import PredictOptions
from ridgeline.schemas.results import Prediction
from service.errors import InvalidError
from service.formats.payload import Payload
from service.formats.scores import CsvStyle
from service.model.intervals import are_exact, conformal_bounds
from service.operations import predict
from service.operations.registry import LoadedModel
from service.operations.services import Services

_COVERAGE = 0.9
_OWN_HEADINGS = ("prediction", "lower", "upper", "flags")


def predict_row(services: Services, loaded: LoadedModel, cells: dict[str, Any]) -> Prediction:
    options = PredictOptions(model_id="", interval=_coverage(loaded), explain=True)
    payload = Payload({"data": msgspec.Raw(msgspec.json.encode([cells]))})
    reply = predict.predict(services, loaded, options, payload, "json").reply
    return Prediction.model_validate_json(b"".join(reply.blocks()))


def score_file(
    services: Services, loaded: LoadedModel, options: PredictOptions, payload: Payload
) -> predict.Scored:
    """As CSV. A column that is named like one of the reply's gets a number after its name."""
    hints = predict.hints_for(services, loaded, options)
    first = next(payload.batches(hints, loaded.predictor.model.feature_names))
    names = [n for n in first.names if n not in first.others or not first.others[n].type.num_fields]
    taken, headings = {*names, *_OWN_HEADINGS}, list(names)
    for at, name in enumerate(names):
        if name in _OWN_HEADINGS:
            numbered = (f"{name} ({count})" for count in range(1, len(taken) + 1))
            headings[at] = next(each for each in numbered if each not in taken)
    whole = options.model_copy(update={"keep": names, "interval": _coverage(loaded)})
    # Where a spreadsheet saves decimal commas, it also expects them, between semicolons.
    marks = (each.decimal for each in loaded.predictor.model.readings.values())
    has_commas = "," in (options.decimal, *first.spelling.marks.values()) or (
        first.spelling.decimal_hint == "," and "," in marks
    )
    style = CsvStyle(headings, *(";," if has_commas else ",."))
    return predict.predict(services, loaded, whole, payload, "csv", style)


def _coverage(loaded: LoadedModel) -> float | None:
    """None for a model that has no such interval."""
    model = loaded.predictor.model
    try:
        if not are_exact(model):
            conformal_bounds(model, _COVERAGE, np.ones(1))
    except InvalidError:
        return None
    return _COVERAGE
