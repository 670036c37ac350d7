"""A table with curves, and requests that fit and predict such tables."""

import numpy as np
import pandas as pd

from tests.oracles import ARROW, as_arrow


def curved(n, seed=0):
    """Columns, and a truth with a curve, a step, levels and a pair. `idle` does nothing."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (n, 4)), columns=["a", "b", "c", "idle"])
    frame["city"] = random.choice(["x", "y", "z"], n)
    truth = np.sin(2 * frame.a) + (frame.b > 0.5) + frame.city.map({"x": 0, "y": 0.6, "z": -0.6})
    return frame, (truth + 0.5 * frame.b * frame.c).to_numpy()


def fit(api, frame, y, **options):
    return api.fit(as_arrow(frame.assign(y=y)), media_type=ARROW, target="y", **options)


def predict(api, model, frame, **options):
    reply = api.predict(model, as_arrow(frame), media_type=ARROW, **options)
    return reply if options else np.array(reply["predictions"])


def effect(model, *columns):
    return next(each for each in model["effects"] if set(each["columns"]) == set(columns))
