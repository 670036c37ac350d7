"""Held-out error along alpha, for every family, on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.caching import cached_property
from service.compiled import Floats
from service.errors import InvalidError, NotConvergedError, TooLargeError
from service.limits import MAX_REFITS
from service.regression import grid
from service.regression.design import overflow
from service.regression.recipe import Family, Search
from service.regression.shortcut import shortcut_residuals
from service.regression.study import Study
from service.regression.training import Training
from service.solver.penalty import Path
from service.work import checkpoint, claim_memory, parallel_map, stage


@dataclass
class Curve:
    """One family at descending alphas: the fit on all training rows, and the folds' errors."""

    family: Family
    degree: int
    alphas: Floats
    path: Path
    train_mse: Floats
    # Σ w·residual² by fold and alpha, and each fold's Σ w.
    fold_errors: Floats
    fold_weights: Floats
    # For each fold, the held-out residuals of its rows in the excerpt, by alpha.
    residuals: Sequence[Floats]
    # Whether the best alpha is at an edge of the grid with the error still falling.
    open_edge: bool = False

    @cached_property
    def mean_mse(self) -> Floats:
        return np.asarray(self.fold_errors.sum(axis=0) / self.fold_weights.sum())

    @cached_property
    def se_mse(self) -> Floats:
        shares = self.fold_weights / self.fold_weights.sum()
        # Scaled first, because the square of a squared error can overflow.
        unit = np.maximum(self.mean_mse, 1e-300)
        deviations = self.fold_errors / self.fold_weights[:, None] / unit - self.mean_mse / unit
        return np.asarray(unit * np.sqrt(shares @ deviations**2 / max(1, len(shares) - 1)))

    def joined(self, other: "Curve") -> "Curve":
        first, second = (self, other) if self.alphas[0] > other.alphas[0] else (other, self)
        return Curve(
            self.family,
            self.degree,
            np.append(first.alphas, second.alphas),
            Path.joined([first.path, second.path]),
            np.append(first.train_mse, second.train_mse),
            np.hstack([first.fold_errors, second.fold_errors]),
            self.fold_weights,
            [np.hstack(pair) for pair in zip(first.residuals, second.residuals, strict=True)],
        )


def trace_curves(study: Study, degree: int, search: Search) -> list[Curve]:
    with stage(0, 0.4):
        whole, n_rows = study.whole, study.sample.partition.n_train
    if len(study.test_cells) < 2:
        raise InvalidError("too_few_rows", "The training rows fall in fewer than 2 folds.")
    y_variance = whole.problem.scaling.scale[-1] ** 2
    given = None if search.alphas is None else np.unique(search.alphas)[::-1].astype(np.float64)
    tracer = _Tracer(study, degree)

    def first_grid(family: Family) -> Floats:
        if family.method == "ols":
            return np.zeros(1)
        return grid.default_grid(whole, family, search.n_alphas, n_rows) if given is None else given

    pending = {family: first_grid(family) for family in search.families}
    with stage(0.4, 0.9):
        curves = tracer.trace(pending)
    while given is None:
        further = {
            family: grid.extension(
                curves[family].alphas, curves[family].mean_mse, search.n_alphas, y_variance
            )
            for family in pending
        }
        pending = {family: alphas for family, alphas in further.items() if alphas is not None}
        if not pending:
            break
        try:
            extended = tracer.trace(pending)
        except NotConvergedError:
            break  # Nobody asked for these alphas, so the grid ends where it is still exact.
        for family, curve in extended.items():
            curves[family] = curves[family].joined(curve)
    window = max(1, search.n_alphas // 3) if given is None else None
    for curve in curves.values():
        if not np.isfinite(curve.mean_mse).all():
            raise overflow()
        unpenalized = curve.alphas[curve.mean_mse.argmin()] == 0
        curve.open_edge = not unpenalized and grid.is_open(curve.mean_mse, y_variance, window)
    return list(curves.values())


class _Tracer:
    """Runs the folds, remembering where each path ended so that an extension starts from there."""

    def __init__(self, study: Study, degree: int) -> None:
        self.study, self.degree = study, degree
        self.ends: dict[tuple[Family, int | None], tuple[float, Path]] = {}

    def trace(self, grids: dict[Family, Floats]) -> dict[Family, Curve]:
        study, sample, cells = self.study, self.study.sample, self.study.test_cells
        d, n_alphas = study.whole.problem.n_terms, sum(map(len, grids.values()))
        claim_memory(8 * n_alphas * (2 * len(sample.excerpt.order) + 8 * d))
        known = {
            family: shortcut_residuals(study, family, alphas) for family, alphas in grids.items()
        }
        refits = {
            family: set(
                cells if found is None else np.flatnonzero(np.isnan(found).any(axis=1)).tolist()
            )
            for family, found in known.items()
        }
        needed = sorted(set[int]().union(*refits.values()))
        if len(needed) > MAX_REFITS:
            raise TooLargeError(
                "too_many_folds",
                f"Leave-one-out would refit {len(needed):,} times here; the limit is "
                f"{MAX_REFITS:,}. Use `folds: 10`.",
            )
        worthwhile = study.parallel and (d >= 24 or sample.stride > 1)
        fitted: dict[Family, tuple[Path, Floats]] = {}
        scores: dict[Family, dict[int, tuple[Floats, Floats]]] = {family: {} for family in grids}

        def run(cell: int | None) -> None:
            if cell is None:
                fitted.update(self._on_all_rows(grids))
                return
            wanted = {family: alphas for family, alphas in grids.items() if cell in refits[family]}
            for family, score in self._on_fold(cell, wanted).items():
                scores[family][cell] = score

        for done, _ in enumerate(parallel_map(run, [None, *needed], worthwhile)):
            checkpoint(done / (len(needed) + 1))
        weights, curves = sample.cell_weights[cells], {}
        for family, alphas in grids.items():
            if (residuals := known[family]) is None:
                errors = np.array([scores[family][cell][0] for cell in cells])
                blocks = [scores[family][cell][1] for cell in cells]
            else:
                for cell, (_, refitted) in scores[family].items():
                    residuals[cell] = refitted[0]
                errors, blocks = weights[:, None] * residuals**2, [residuals]
            curves[family] = Curve(
                family, self.degree, alphas, *fitted[family], errors, weights, blocks
            )
        return curves

    def _on_all_rows(self, grids: dict[Family, Floats]) -> dict[Family, tuple[Path, Floats]]:
        whole, fitted = self.study.whole, {}
        for family, alphas in grids.items():
            path = self._path(whole, None, family, alphas)
            errors = whole.squared_errors(whole.fits(path), whole.span, self.study.total)
            fitted[family] = path, errors / whole.problem.scaling.weight
        return fitted

    def _on_fold(
        self, cell: int, grids: dict[Family, Floats]
    ) -> dict[Family, tuple[Floats, Floats]]:
        sample = self.study.sample
        training, held = self.study.fold(cell)
        test, excerpt = sample.partition.split(cell)[1], sample.excerpt
        rows, scores = training.design.lens.rows(excerpt, excerpt.index(test)), {}
        for family, alphas in grids.items():
            fits = training.fits(self._path(training, cell, family, alphas))
            residuals = fits.residuals(rows)
            if sample.stride == 1:
                errors = np.einsum("i,ia,ia->a", rows.weights, residuals, residuals)
            else:
                errors = training.squared_errors(fits, test, held)
            scores[family] = errors, residuals
        return scores

    def _path(self, training: Training, cell: int | None, family: Family, alphas: Floats) -> Path:
        checkpoint()
        reached, end = self.ends.get((family, cell), (0.0, None))
        start = None
        if end is not None and reached > alphas[0]:
            start = end.on(np.arange(training.problem.n_terms))[0]
        path = training.path(family, alphas, start)
        if family.l1_ratio and (end is None or start is not None):
            last = Path(path.terms, path.coefficients[-1:].copy(), path.kkt_residuals[-1:])
            self.ends[family, cell] = alphas[-1], last
        return path
