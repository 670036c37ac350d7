"""The columns that a model asks for, with their usual values."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats
from service.model.model import Model


@dataclass
class Input:
    """One of a model's columns, as training had it."""

    name: str
    kind: str
    # The median, or the commonest level.
    usual: float | str
    low: float = 0
    high: float = 0
    unit: str | None = None
    levels: tuple[str, ...] = ()


def inputs_of(model: Model) -> list[Input]:
    columns, found, middles = model.columns, {}, _middles(model)
    for at, name in enumerate(columns.numbers):
        reading, low, high = columns.reading(name), float(model.low[at]), float(model.high[at])
        usual = float(np.clip(middles[at], low, high))
        found[name] = Input(name, reading.kind, usual, low, high, reading.unit)
    for at, name in enumerate(columns.categories):
        levels = columns.reading(name).levels
        # The profile's bins are the levels themselves, where those are few.
        counts = model.profile.categories[at][:-2] if model.profile else np.zeros(0)
        usual_level = levels[int(counts.argmax()) if len(counts) == len(levels) else 0]
        found[name] = Input(name, "category", usual_level, levels=levels)
    return [found[name] for name in model.feature_names]


def _middles(model: Model) -> Floats:
    """Format 1 has no medians, but the means of most columns."""
    if model.profile and len(model.low):
        edges = model.profile.edges.reshape(len(model.low), -1)
        return edges[:, edges.shape[1] // 2]
    middles, plain = (model.low + model.high) / 2, model.encoder.plain
    middles[plain] = model.mean[: len(plain)]
    return middles
