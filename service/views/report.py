"""A model's report: one page that needs nothing else to be read, printed or sent."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from ridgeline.schemas import models as replies
from ridgeline.wording import headline_error, model_kind
from service.model.model import Model
from service.views import checks, effects
from service.views.advice import advice_on
from service.views.rendering import render
from service.views.scales import figure

_RANKED_EFFECTS, _OPEN_EFFECTS, _DRAWN_EFFECTS, _LISTED_TERMS = 15, 12, 120, 1_000
_RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio"}


@dataclass
class _Candidate:
    kind: str
    error: float
    is_chosen: bool


def report_page(model: Model, reply: replies.Model, **frame: Any) -> str:
    """`frame` holds what the pages add: links to the other pages, and buttons."""
    ranked = sorted(reply.standardized.coefficients.items(), key=lambda item: -abs(item[1]))
    shapes = [list(effects.charts_of(reply, each)) for each in reply.effects[:_DRAWN_EFFECTS]]
    is_ratio = effects.effect_scale(reply) == "ratio"
    measure, candidates = _candidates(reply)
    return render(
        "report.html",
        **{"is_live": False, "upload": None} | frame,
        model=reply,
        answer=_answer(model, reply),
        tiles=_tiles(reply),
        advice=[advice_on(each, reply) for each in reply.findings],
        measure=measure,
        candidates=candidates,
        verdict=_verdict(candidates),
        is_ratio=is_ratio,
        importances=reply.effects and effects.importances(reply, reply.effects[:_RANKED_EFFECTS]),
        shapes=[chart for each in shapes[:_OPEN_EFFECTS] for chart in each],
        smaller_shapes=[chart for each in shapes[_OPEN_EFFECTS:] for chart in each],
        n_undrawn=len(reply.effects) - len(shapes),
        checks=list(checks.charts_of(model)),
        terms=[name for name, _ in ranked[:_LISTED_TERMS]],
        has_pieces=any(each.kind in ("spline", "gaussian") for each in model.encoder.maps),
        references={each.reference: name for name, each in reply.columns.items() if each.reference},
        ratio=is_ratio and _RATIOS.get(model.family, "Ratio"),
        exp=lambda value: float(np.exp(min(value, 700))),
    )


def _answer(model: Model, reply: replies.Model) -> tuple[str, str]:
    """How far off the model is, and how that is known."""
    train, test, cv = reply.metrics.train, reply.metrics.test, reply.cv
    if test:
        source = f"Measured on {test.n:,} rows that were held out of the fit."
    elif cv:
        source = (
            f"Measured by cross-validation, which held rows out of the fit {cv.n_folds:,} times."
        )
    else:
        source = (
            "Nothing was held out, so its error on new rows is not known. It is probably larger."
        )
    rows = "On new rows" if test or cv else "On the rows that it was fitted to"
    if reply.family == "binomial":
        deviance, share = (test or cv or train).deviance, model.ranking
        rate = float(share.observed.mean()) if share is not None else 0.0
        guess = -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)) if 0 < rate < 1 else 0.0
        lead = f"{rows}, its log loss is {figure(round(deviance / 2, 4))}."
        meaning = "Log loss is the error of a predicted chance, and 0 is perfect. "
        naive = f"Giving every row the average chance would score about {figure(guess)}. "
        return lead, meaning + naive * bool(guess) + source
    lead = f"{rows}, it is typically off by {figure(sqrt(abs((test or cv or train).mse)))}"
    unit = (model.role_readings or {}).get(model.target)
    lead += f" {unit.unit}." if unit and unit.unit and unit.unit != "%" else "."
    scores = test or train
    if not reply.fit_intercept or scores.r2 is None or scores.r2 > 1 - 1e-9:
        return lead, source
    guess = sqrt(scores.mse / (1 - scores.r2))
    return lead, f"Always guessing the average would be off by {figure(guess)}. {source}"


def _tiles(reply: replies.Model) -> list[tuple[str, float | None]]:
    """The same measures on each set of rows."""
    found: list[tuple[str, float | None]] = []
    sets = {
        "hold-out": reply.metrics.test,
        "cross-validated": reply.cv,
        "training": reply.metrics.train,
    }
    for rows, scores in sets.items():
        if scores is None:
            continue
        if reply.family != "binomial":
            found.append((f"Typical error, {rows}", sqrt(abs(scores.mse))))
        if reply.family != "gaussian":
            measure, value = headline_error(reply.family, scores.deviance)
            found.append((f"{measure.capitalize()}, {rows}", value))
        if isinstance(scores, replies.Scores):
            skill = ("AUC", scores.auc) if reply.family == "binomial" else ("R²", scores.r2)
            found.append((f"{skill[0]}, {rows}", skill[1]))
    return found


def _candidates(reply: replies.Model) -> tuple[str, list[_Candidate]]:
    """Best first, with the measure that they were compared by."""
    by_squares = any(each.family == "gaussian" for each in reply.comparison)
    family = "gaussian" if by_squares else reply.family
    found = [
        _Candidate(
            model_kind(each.method, each.family, each.target_transform)
            + f", degree {each.degree}" * (each.degree != 1),
            headline_error(family, abs(each.mean_deviance))[1],
            each.chosen,
        )
        for each in reply.comparison
    ]
    return headline_error(family, 0)[0], sorted(found, key=lambda each: each.error)


def _verdict(candidates: list[_Candidate]) -> str:
    chosen = next((each for each in candidates if each.is_chosen), None)
    rival = next((each for each in candidates if not each.is_chosen), None)
    if chosen is None or rival is None:
        return ""
    start = f"{len(candidates)} kinds of model were compared on the same held-out rows."
    gap = abs(chosen.error - rival.error) / max(chosen.error, rival.error, 1e-300)
    if gap < 0.001:
        return f"{start} This one and the next best ({rival.kind}) are level."
    if chosen.error < rival.error:
        return f"{start} This one won, with {gap:.1%} less error than the next best ({rival.kind})."
    return (
        f"{start} One ({rival.kind}) had {gap:.1%} less error, which may be chance, so this "
        "simpler one was kept."
    )
