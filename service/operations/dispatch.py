"""The operations that take a table and can run as jobs, by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ridgeline.schemas import options
from service.formats.payload import Payload
from service.operations import diagnose, fitting
from service.operations.evaluate import evaluate
from service.operations.outcome import Outcome
from service.operations.provenance import start_provenance
from service.operations.services import Services
from service.operations.specs import open_table
from service.regression.estimation.design import overflow
from service.regression.spec import FitSpec
from service.table import Source


@dataclass(frozen=True)
class Operation:
    options: type[options.TableOptions]
    run: Callable[[Services, Any, Payload], Outcome]


def _on_table(
    act: Callable[[Source, FitSpec, Any], Outcome],
    services: Services,
    given: options.ModelOptions,
    payload: Payload,
) -> Outcome:
    source, spec = open_table(services, given, payload)
    with source.origin.placing_errors():
        return act(source, spec, given)


def _storing(
    route: str,
    act: Callable[[Source, FitSpec, Any], Outcome],
    services: Services,
    given: options.StoringOptions,
    payload: Payload,
) -> Outcome:
    provenance = start_provenance(services, route, given, payload)
    outcome = _on_table(act, services, given, payload)
    if (model := outcome.model) is None:
        return outcome
    return replace(outcome, model=msgspec.structs.replace(model, provenance=provenance(model)))


OPERATIONS = {
    "fit": Operation(options.FitOptions, partial(_storing, "fit", fitting.fit)),
    "cv": Operation(options.CvOptions, partial(_storing, "cv", fitting.cross_validate)),
    "learning-curve": Operation(
        options.LearningCurveOptions, partial(_on_table, diagnose.learning_curve)
    ),
    "bias-variance": Operation(
        options.BiasVarianceOptions, partial(_on_table, diagnose.bias_variance)
    ),
    "evaluate": Operation(options.EvaluateOptions, evaluate),
}


def perform(
    services: Services, name: str, given: options.TableOptions, payload: Payload
) -> Outcome:
    # Overflow is looked for in the results, where it can be refused with a reason.
    with np.errstate(all="ignore"):
        try:
            return OPERATIONS[name].run(services, given, payload)
        except np.linalg.LinAlgError:
            raise overflow() from None
