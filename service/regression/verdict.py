"""Does the model overfit, underfit, or see its own target? docs/codes.md gives each rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from service.caching import cached_property
from service.compiled import Floats
from service.regression.findings import naming
from service.regression.model import Finding, Metrics
from service.regression.patterns import patterns
from service.regression.training import Training
from service.solver.rows import Rows

# Patterns are sought in this many rows and columns, which is enough for those that matter.
_ROWS, _COLUMNS, _CROSSED = 1_000, 40, 5


@dataclass
class Verdict:
    whole: Training
    alpha: float
    alpha_was_given: bool
    train: Metrics
    # The error on rows that the fit did not see, and how many there were.
    held_out: tuple[float, int] | None
    # Training rows of the excerpt with their residuals, and each term's standardized coefficient.
    rows: Rows
    residuals: Floats
    standardized: Floats

    def findings(self) -> Iterator[Finding]:
        if self.train.r2 is None:
            return
        found = (
            self._leak(self.train.r2) or self._overfitting() or self._underfitting(self.train.r2)
        )
        if found:
            yield found

    @cached_property
    def _freedom(self) -> float:
        """How many numbers the fit chose, allowing for what a ridge penalty takes back."""
        whole = self.whole
        if self.alpha == 0:
            return float(whole.least_squares.factor.shape[1] + 1)
        count, n = int(np.count_nonzero(self.standardized)), self.train.n
        # For a fit shrunk by the factor s, b·c / b·G·b is 1 / s.
        explained = float(self.standardized @ whole.problem.target)
        fitted = 2 * explained + self.train.mse - whole.problem.scaling.scale[-1] ** 2
        shrinkage = min(1.0, max(0.0, fitted / explained)) if explained > 0 else 1.0
        return float(min(count, n - 1) * shrinkage + 1)

    def _leak(self, r2: float) -> Finding | None:
        """A few columns give the target back all but exactly, and the others add nothing."""
        rows, whole = self.rows[:_ROWS], self.whole
        if r2 < (0.8 if self.alpha_was_given else 0.99) or len(rows) < 20:
            return None
        leading = np.sort(np.argsort(-np.abs(self.standardized))[:8])
        x = np.column_stack([rows.dense(leading), rows.y])
        x -= x.mean(axis=0)
        x /= np.maximum(np.sqrt(np.einsum("ij,ij->j", x, x)), 1e-300)
        products = x.T @ x
        shares = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
        unexplained = ((x[:, -1] - x[:, :-1] @ shares) ** 2).sum()
        if unexplained > 1e-3:
            return None
        columns = whole.design.sample.columns
        sources = whole.design.lens.encoder.term_sources(columns)
        needed = np.abs(shares) > max(1e-6, 3 * np.sqrt(unexplained))
        names = list(dict.fromkeys(name for term in leading[needed] for name in sources[term]))
        # A precise measurement fits this well too, but does not make real predictors redundant.
        displaced = (np.abs(products[:-1, -1][~needed]) > max(0.2, 4 / np.sqrt(len(rows)))).any()
        if len(names) == len(columns.names):
            is_leak = needed.sum() == 1 and unexplained < 1e-16
        else:
            is_leak = displaced or unexplained < (1e-5 if len(names) == 1 else 1e-8)
        if not (is_leak and 0 < len(names) <= 3):
            return None
        return naming(
            "target_leak",
            "The target can be worked out almost exactly from {}. If that is because they are "
            "made from it, or are known only afterwards, name them in `exclude` and fit again.",
            names,
        )

    def _overfitting(self) -> Finding | None:
        train, n = self.train, self.train.n
        y_variance = self.whole.problem.scaling.scale[-1] ** 2
        if self._freedom < 0.05 * n:
            return None  # Too few numbers to learn noise with; a gap is an outlier, or drift.
        if self.held_out:
            (error, count), source = self.held_out, "On held-out rows the error is"
            ratio = 1.5 * (1 + 3 * np.sqrt(2 / count))
        else:
            # Generalized cross-validation, for want of held-out rows.
            left = 1 - self._freedom / n
            error = train.mse / left**2 if left > 0.5 / n else np.inf
            ratio, source = 2.5, "On new rows the error is estimated at"
        if error <= ratio * train.mse or error - train.mse <= 0.01 * y_variance:
            return None
        facts = (
            f"{source} {error:.3g}, against {train.mse:.3g} on the training rows"
            if np.isfinite(error)
            else "The model has as many free terms as rows, so it can fit any target"
        )
        penalty = "a penalty (`method: auto`)"
        if self.alpha:
            penalty = "a stronger penalty" + (
                "" if self.alpha_was_given else " (`selection: one_se`)"
            )
        return Finding(
            "overfitting",
            f"{facts}: it has learned noise. Get more rows, use {penalty}, or use fewer terms.",
        )

    def _underfitting(self, r2: float) -> Finding | None:
        remedy = "Add richer features (`degree`, `interactions`, `feature_maps`, or new columns)"
        if r2 < 0.1:
            weaker = " or weaken the penalty" if self.alpha_was_given else ""
            return Finding(
                "underfitting",
                f"The model explains only {max(r2, 0):.0%} of the target's variance, even on its "
                f"training rows. More rows will not help. {remedy}{weaker}.",
            )
        rows, residuals = self.rows[:_ROWS], self.residuals[:_ROWS]
        if r2 > 0.99 or len(rows) < 16:
            return None
        encoder, columns = self.whole.design.lens.encoder, self.whole.design.sample.columns
        terms = np.sort(
            np.argsort(-np.abs(self.standardized[: len(encoder.plain)]), kind="stable")[:_COLUMNS]
        )
        x = rows.dense(terms, self.whole.problem.scaling.mean).T
        leading = np.argsort(-np.abs(self.standardized[terms]), kind="stable")[:_CROSSED].tolist()
        pairs = list(combinations(leading, 2))
        probes = np.array([*x, *(x[a] * x[b] for a, b in pairs), rows.y - residuals])
        straight, curved, extra = patterns(probes, residuals, rows.weights)
        # A product is itself the missing term, so what counts there is the line.
        curved[len(x) : -1], extra[len(x) : -1] = straight[len(x) : -1], 1
        if self.alpha_was_given and self.train.n > 5 * self._freedom and straight[-1] > 0.25:
            return Finding(
                "underfitting",
                f"The penalty holds the fit back: it causes {straight[-1]:.0%} of the training "
                "error. Lower alpha, or leave it out so that cross-validation chooses it.",
            )
        # Uneven weights leave fewer rows that count.
        left = np.maximum(rows.weights.sum() ** 2 / (rows.weights @ rows.weights) - extra - 2, 1)
        ratio = curved / np.maximum(extra, 1) / (np.maximum(1 - curved, 1e-12) / left)
        real = (
            (extra > 0)
            & (curved > 0.15)
            & (fdtrc(np.maximum(extra, 1), left, ratio) < 1e-4 / len(probes))
        )
        if not real.any():
            return None
        involved = [[at] for at in range(len(x))] + [list(pair) for pair in pairs] + [[]]
        names = [
            columns.numbers[encoder.plain[terms[at]]]
            for probe in np.flatnonzero(real)
            for at in involved[probe]
        ]
        return naming(
            "underfitting",
            f"The errors follow a curve along {'{}' if names else 'the predictions'} that the "
            f"model cannot bend to: {curved[real].max():.0%} of the training error. {remedy}.",
            names,
        )
