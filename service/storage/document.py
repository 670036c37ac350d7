"""A model as plain, versioned JSON. Floats are written with the digits that read back exactly."""

from typing import Any

import msgspec
import numpy as np

from service.arrays import Ints
from service.errors import InvalidError
from service.model.model import Model

FORMAT = 1


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    model: msgspec.Raw


def dump(model: Model) -> bytes:
    return msgspec.json.encode({"format": FORMAT, "model": model}, enc_hook=_plain)


def load(document: bytes) -> Model:
    try:
        envelope = msgspec.json.decode(document, type=_Envelope)
        if envelope.format != FORMAT:
            raise InvalidError(
                "unknown_format",
                f"This version reads model format {FORMAT}. Upgrade Ridgeline to read later ones.",
            )
        return msgspec.json.decode(envelope.model, type=Model, dec_hook=_array)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InvalidError(
            "invalid_model", f"This is not an exported model: {str(error)[:200]}."
        ) from None


def _plain(value: Any) -> Any:
    return value.tolist()


def _array(kind: Any, values: Any) -> np.ndarray:
    whole = kind == Ints
    dtype = np.int64 if whole else np.float64
    try:
        return np.array(msgspec.convert(values, list[int] if whole else list[float]), dtype)
    except (msgspec.ValidationError, OverflowError):
        raise ValueError(f"Expected a list of {'integers' if whole else 'numbers'}") from None
