"""The objective and the folds written out plainly, sharing no code with the service."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import ElasticNet

ARROW = "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def problem(n, d, correlation=0.0, seed=0, noise=1.0, real=10):
    """Columns that form an AR(1) chain, of which a few matter."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    truth = np.zeros(d)
    truth[random.choice(d, min(d, real), replace=False)] = random.normal(size=min(d, real))
    return X, X @ truth + noise * random.normal(size=n)


def messy(n, seed=0, gaps=0.1):
    """Numbers with gaps, and a category with gaps and rare levels."""
    random = np.random.default_rng(seed)
    levels = ["a", "b", "c", "rare", "rarer", None]
    frame = pd.DataFrame(
        {
            "u": random.normal(5, 2, n),
            "v": random.uniform(1, 9, n),
            "city": random.choice(np.array(levels, object), n, p=[0.4, 0.3, 0.2, 0.02, 0.01, 0.07]),
            "w": random.normal(size=n),
        }
    )
    effect = frame.city.map({"a": 0, "b": 2, "c": -1, "rare": 5, "rarer": -4}).fillna(1)
    frame["y"] = frame.u - 0.5 * frame.v + effect + random.normal(size=n)
    for name in ("u", "v"):
        frame.loc[random.random(n) < gaps, name] = np.nan
    return frame


def columns_of(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name].tolist()] for name in frame}


def as_arrow(frame, compression=None):
    table, sink = pa.table(frame), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def slopes(model):
    return np.array(list(model["coefficients"].values()))


def scaling(X, w, standardize=True, intercept=True):
    mean = np.average(X, axis=0, weights=w) * intercept
    std = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=w))
    varies = np.ptp(X, axis=0) > 1e-12 * np.abs(X).max(axis=0) if intercept else std > 0
    return mean, np.where(varies, std if standardize else 1, np.inf)


def kkt(X, y, b, constant, alpha, l1_ratio, w=None, factors=1, signs=0, **form):
    """The worst violation of the optimality conditions, relative to alpha."""
    w = np.ones(len(y)) if w is None else w
    mean, std = scaling(X, w, **form)
    residual = y - constant - X @ b
    gradient = ((X - mean) / std).T @ (w * residual) / w.sum()
    gradient -= alpha * (1 - l1_ratio) * factors * b * np.where(np.isinf(std), 0, std)
    pull, l1 = np.where(signs == 0, np.abs(gradient), signs * gradient), alpha * l1_ratio * factors
    misses = np.where(b != 0, np.abs(gradient - l1 * np.sign(b)), pull - l1)
    level = abs(np.average(residual, weights=w))
    return max(misses.max(), level * form.get("intercept", True)) / alpha


def plain_fit(X, y, w, alpha, l1_ratio, standardize=True, intercept=True):
    """Raw slopes and the intercept."""
    mean, std = scaling(X, w, standardize, intercept)
    Z, level = (X - mean) / std, np.average(y, weights=w) * intercept
    root = np.sqrt(w / w.sum())
    if alpha and l1_ratio:
        net = ElasticNet(
            alpha=alpha, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-15, max_iter=10**6
        )
        b = net.fit(Z, y - level, sample_weight=w).coef_
    else:
        system = np.vstack([Z * root[:, None], np.sqrt(alpha) * np.eye(Z.shape[1])])
        b = np.linalg.lstsq(system, np.append((y - level) * root, np.zeros(Z.shape[1])), 1e-11)[0]
    return b / std, level - mean @ (b / std)


def encode(train, test, w, least_squares=False, expand=None):
    """Both frames as matrices, by what the training frame alone teaches."""
    sides = [[], []]
    for name in train:
        known = train[name].notna().to_numpy()
        if pd.api.types.is_numeric_dtype(train[name]):
            mean = np.average(train[name][known], weights=w[known])
            std = np.sqrt(np.average((train[name][known] - mean) ** 2, weights=w[known]))
        for side, frame in zip(sides, (train, test), strict=True):
            if pd.api.types.is_numeric_dtype(train[name]):
                x = frame[name].fillna(mean).to_numpy()
                side += expand(x, train[name].dropna(), mean, std) if expand else [x]
                side += [] if known.all() else [frame[name].isna().to_numpy(float)]
                continue
            seen, cells = train[name].fillna("~"), frame[name].fillna("~")
            for level in sorted(set(seen))[least_squares:]:
                share = np.average(seen == level, weights=w)
                side.append(np.where(cells.isin(set(seen)), cells == level, share))
    return [np.column_stack(side) for side in sides]


def plain_cv(frame, y, folds, alphas, l1_ratio, w=None, expand=None, forward=False, **form):
    """The held-out error at each alpha, from a refit of each fold."""
    frame, w = pd.DataFrame(frame), np.ones(len(y)) if w is None else w
    totals, weight = np.zeros(len(alphas)), 0
    for fold in np.unique(folds)[forward:]:
        test = folds == fold
        train = folds < fold if forward else ~test
        weight += w[test].sum()
        for at, alpha in enumerate(alphas):
            seen, unseen = encode(frame[train], frame[test], w[train], alpha == 0, expand)
            b, level = plain_fit(seen, y[train], w[train], alpha, l1_ratio, **form)
            totals[at] += w[test] @ (y[test] - level - unseen @ b) ** 2
    return totals / weight
