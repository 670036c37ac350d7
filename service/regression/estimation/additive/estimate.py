"""Finishing an additive fit: its tables are centred, and those that do nothing are dropped."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from service.arrays import Floats
from service.features.additive import NO_AXIS, Additive, look_up
from service.features.raw_units import RawUnits
from service.regression.estimation.additive.learner import AdditiveFit
from service.regression.estimation.additive.sums import AdditivePredictor
from service.regression.estimation.design import Design
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.metrics import score
from service.solver.rows import Rows

_TILE_ROWS = 4_096


def additive_estimate(design: Design, fit: AdditiveFit) -> Estimate:
    predictor, columns = fit.predictor, design.columns
    tables = Additive(fit.basis.axes, fit.blocks, predictor.values.copy())
    sources = [frozenset(each) for each in tables.sources(columns.numbers, columns.categories)]
    used = [at for at in range(len(sources)) if np.ptp(tables.table(at)) > 0]
    groups = {names: at for at, names in enumerate(dict.fromkeys(sources[at] for at in used))}
    members = np.zeros((len(groups), len(sources)))
    members[[groups[sources[at]] for at in used], used] = 1
    sums = design.reduce(design.training, partial(_sums, predictor, members), add)
    means, squares = np.split(sums / design.data.fold_weights[:-1].sum(), [len(sources)])
    for at, (first, second) in enumerate(fit.blocks):
        table = tables.table(at)
        # A node that no training row has stands for the average.
        is_empty = second == NO_AXIS and (tables.axes[first].kind == "levels" or table[-1, 0] == 0)
        table -= means[at]
        table[-1] *= not is_empty
    baseline = predictor.constant + float(means.sum())
    spreads = np.sqrt(np.maximum(squares - (members @ means) ** 2, 0))
    centred = replace(predictor, values=tables.values, constant=baseline)
    return Estimate(
        centred,
        np.zeros(0),
        baseline,
        np.array([baseline]),
        RawUnits(design.encoder),
        0.0,
        score(design, centred),
        fit.freedom,
        additive=_only(tables, used),
        importances=dict(zip(groups, spreads.tolist(), strict=True)),
    )


def _sums(predictor: AdditivePredictor, members: Floats, rows: Rows) -> Floats:
    """Σ w·value for each table, and then Σ w·value² for each group of tables."""
    total = np.zeros(sum(members.shape))
    for tile in rows.tiles(_TILE_ROWS):
        parts = look_up(predictor.place(tile), predictor.layout, predictor.values, by_block=True)
        total += np.append(parts @ tile.weights, (members @ parts) ** 2 @ tile.weights)
    return total


def _only(tables: Additive, blocks: list[int]) -> Additive:
    axes = sorted({axis for at in blocks for axis in tables.blocks[at]} - {NO_AXIS})
    place = {old: new for new, old in enumerate(axes)} | {NO_AXIS: NO_AXIS}
    return Additive(
        [tables.axes[at] for at in axes],
        [(place[tables.blocks[at][0]], place[tables.blocks[at][1]]) for at in blocks],
        np.concatenate([np.zeros(0), *(tables.table(at).ravel() for at in blocks)]),
    )
