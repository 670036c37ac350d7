"""A model as plain, versioned JSON. Floats are written with the digits that read back exactly."""

from typing import Any

import msgspec
import numpy as np

from service.arrays import Ints
from service.columns.reading import Reading
from service.errors import InvalidError
from service.model.model import Model

FORMAT = 2


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    model: msgspec.Raw


def dump(model: Model) -> bytes:
    return msgspec.json.encode({"format": FORMAT, "model": model}, enc_hook=_plain)


def load(document: bytes) -> Model:
    try:
        envelope = msgspec.json.decode(document, type=_Envelope)
        if not 1 <= envelope.format <= FORMAT:
            raise InvalidError(
                "unknown_format",
                f"This version reads model formats 1 to {FORMAT}. Upgrade it to read later ones.",
            )
        model = msgspec.json.decode(envelope.model, type=Model, dec_hook=_array)
        return _from_format_1(model) if envelope.format == 1 else model
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InvalidError(
            "invalid_model", f"This is not an exported model: {str(error)[:200]}."
        ) from None


def _from_format_1(model: Model) -> Model:
    """It kept no units, and from a large file the decimal comma of one column alone."""
    marks = {reading.decimal for reading in model.readings.values()} - {None}
    readings = dict(model.readings)
    for name in model.feature_names if marks == {","} else model.readings:
        if (reading := model.columns.reading(name)).kind == "number":
            mark = "," if marks == {","} else reading.decimal
            readings[name] = Reading("number", mark, maybe_percent=name in model.readings)
    return msgspec.structs.replace(model, readings=readings)


def _plain(value: Any) -> Any:
    return value.tolist()


def _array(kind: Any, values: Any) -> np.ndarray:
    whole = kind == Ints
    dtype = np.int64 if whole else np.float64
    try:
        return np.array(msgspec.convert(values, list[int] if whole else list[float]), dtype)
    except (msgspec.ValidationError, OverflowError):
        raise ValueError(f"Expected a list of {'integers' if whole else 'numbers'}") from None
