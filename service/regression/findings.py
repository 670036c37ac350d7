"""What a user should know about the table and the fit. docs/codes.md gives each rule."""

from collections.abc import Iterable, Iterator, Sequence
from math import log

import numpy as np

from service.errors import listed
from service.features.levels import similar
from service.regression.model import Finding
from service.regression.sample import Sample
from service.regression.selection import Choice
from service.regression.training import Training

_MAX_NAMED = 1_000


def about_table(sample: Sample) -> Iterator[Finding]:
    if sample.n_without_target:
        yield Finding(
            "rows_dropped",
            f"{sample.n_without_target:,} rows have no target and were left out.",
            [sample.recipe.target],
        )
    if sample.identifiers:
        yield naming(
            "identifier_column",
            "Left out as text that differs in nearly every row: {}. Name a column in "
            "`categorical` to use it all the same.",
            sample.identifiers,
        )
    for name in sample.columns.categories:
        if alike := similar(sample.columns.reading(name).levels):
            yield Finding(
                "similar_levels",
                f"These levels differ only in letter case and were kept apart: {listed(alike)}. "
                "If they mean the same, give them one spelling and fit again.",
                [name],
            )


def about_choice(choice: Choice) -> Iterator[Finding]:
    if choice.curve.open_edge:
        end, way = (
            ("smallest", "smaller") if choice.curve.mean_mse.argmin() else ("largest", "larger")
        )
        yield Finding(
            "alpha_at_grid_edge",
            f"The best alpha is the {end} that was tried, so a {way} one may be better. Add "
            f"{way} values to `alphas`, or leave it out.",
        )


def about_terms(
    whole: Training, slopes: np.ndarray, alpha: float, n_terms: int
) -> Iterator[Finding]:
    sample, encoder = whole.design.sample, whole.design.lens.encoder
    varies = whole.problem.scaling.unit[:-1] > 0
    dependent = whole.least_squares.dependent if alpha == 0 else ()
    sources = encoder.term_sources(sample.columns) if len(dependent) or not varies.all() else []
    moving = {
        term[0] for term, real in zip(sources, varies, strict=False) if real and len(set(term)) == 1
    }
    if constant := [name for term in sources for name in term if name not in moving]:
        yield naming(
            "constant_column",
            "The same in every training row, and so given no effect: {}.",
            constant,
        )
    if len(dependent):
        yield naming(
            "collinear_columns",
            "These columns are combinations of each other, so their separate effects cannot be "
            "told apart: {}. The effect is shared among them. Remove one, or use ridge.",
            (name for term in dependent for name in sources[term]),
        )
    if alpha > 0 and n_terms and not slopes.any():
        yield Finding(
            "empty_model",
            "Every coefficient is zero, so the model predicts one value for all rows. Lower "
            "alpha; if cross-validation chose it, these columns do not predict the target.",
        )
    n_rows = sample.partition.n_train
    if n_terms > 1 and n_rows < (needed := n_terms * log(n_terms)):
        remedy = (
            "Get more rows or use fewer terms" if alpha else "Get more rows, or use ridge or lasso"
        )
        yield Finding(
            "few_samples",
            f"{n_rows:,} rows are few for {n_terms:,} terms: about {needed:,.0f} (d·ln d) are "
            f"needed to estimate them well. {remedy}.",
        )


def naming(code: str, message: str, names: Iterable[str]) -> Finding:
    distinct: Sequence[str] = list(dict.fromkeys(names))[:_MAX_NAMED]
    return Finding(code, message.replace("{}", listed(distinct)), list(distinct))
