"""The learning curve, and bias and variance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ridgeline.schemas import results
from ridgeline.schemas.options import BiasVarianceOptions, LearningCurveOptions, SweepOptions
from service.operations.outcome import Outcome
from service.operations.specs import fold_spec_of, search_of
from service.regression.bias_variance import Decomposition, decompose
from service.regression.data.training_data import TrainingData
from service.regression.learning_curve import learning_curves
from service.regression.resampling import IN_MEMORY, Sweep, choose_sweeps
from service.regression.spec import Candidate, FitSpec
from service.runtime.work import stage
from service.table import Source
from service.views import diagnostics

# Resampling would mix past and future, so the latest rows are held out unless others are.
_FORWARD_HOLDOUT = 0.25


def learning_curve(source: Source, spec: FitSpec, options: LearningCurveOptions) -> Outcome:
    has_holdout = spec.test_fraction is not None or spec.test_from is not None
    needs_folds = not has_holdout or options.fold_column is not None
    data = TrainingData.of(source, spec, fold_spec_of(options) if needs_folds else None)
    sweeps = _sweeps(source, data, options)
    with stage(0.2, 0.99):
        found = learning_curves(data, sweeps, options.sizes)
    entries = [
        results.Learning(
            **_candidate(candidate),
            train_mse=found.mse[0, at].tolist(),
            test_mse=found.mse[1, at].tolist(),
            train_deviance=found.deviance[0, at].tolist(),
            test_deviance=found.deviance[1, at].tolist(),
        )
        for at, candidate in enumerate(found.candidates)
    ]
    best = entries[found.deviance[1, :, found.sizes.index(max(found.sizes))].argmin()]
    result = results.LearningCurve(
        **dict(best), sizes=found.sizes, curve=_as_asked(entries, options)
    )
    return Outcome(lambda _: result)


def bias_variance(source: Source, spec: FitSpec, options: BiasVarianceOptions) -> Outcome:
    if spec.time_column is not None and spec.test_from is None:
        spec = replace(spec, test_fraction=spec.test_fraction or _FORWARD_HOLDOUT)
    data = TrainingData.of(
        source, spec, None if options.fold_column is None else fold_spec_of(options)
    )
    sweeps = _sweeps(source, data, options)
    with stage(0.2, 0.99):
        found = decompose(data, sweeps, options.resamples, options.sample_size)
    best = min(found, key=lambda each: each.variance + each.bias2_plus_noise)
    spread = best.spread
    result = results.BiasVariance(
        **dict(_decomposition(best)),
        resamples=options.resamples,
        coefficients={
            name: results.Spread(mean=mean, std=std, selected=selected)
            for name, mean, std, selected in zip(
                spread.names, spread.mean, spread.std, spread.selected, strict=True
            )
        },
        curve=_as_asked(list(map(_decomposition, found)), options),
    )
    return Outcome(lambda _: result)


def _sweeps(source: Source, data: TrainingData, options: SweepOptions) -> list[Sweep]:
    data.load(IN_MEMORY)
    search = search_of(
        options, options.alphas if options.alpha is None else [options.alpha], options.degrees
    )
    with stage(0, 0.2):
        return choose_sweeps(source, data.spec, fold_spec_of(options), search)


def _as_asked(entries: Sequence[results.Candidate], options: SweepOptions) -> list[Any] | None:
    """A sweep's entries in the caller's order."""
    if options.alphas is not None:
        return [next(each for each in entries if each.alpha == alpha) for alpha in options.alphas]
    if options.degrees is not None:
        return [
            next(each for each in entries if each.degree == degree) for degree in options.degrees
        ]
    return None


def _candidate(candidate: Candidate) -> dict[str, Any]:
    estimator = candidate.estimator
    return {
        "method": estimator.method,
        "l1_ratio": estimator.l1_ratio,
        "degree": candidate.degree,
        "alpha": candidate.alpha,
    }


def _decomposition(found: Decomposition) -> results.Decomposition:
    return results.Decomposition(
        **_candidate(found.candidate),
        mse=found.variance + found.bias2_plus_noise,
        variance=found.variance,
        bias2_plus_noise=found.bias2_plus_noise,
        bias2=found.bias2,
        noise=found.noise,
    )


def chart(name: str, reply: bytes) -> bytes:
    """Either diagnostic's reply as SVG."""
    draw = diagnostics.learning_curve if name == "learning-curve" else diagnostics.bias_variance
    return draw(msgspec.json.decode(reply)).encode()
