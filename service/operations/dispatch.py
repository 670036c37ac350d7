"""The fitting operations by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.formats.payload import Payload
from service.operations import diagnose, fitting
from service.operations.outcome import Outcome
from service.operations.services import Services
from service.operations.specs import open_table
from service.regression.estimation.design import overflow
from service.regression.spec import FitSpec
from service.schemas import options
from service.table import Source


@dataclass(frozen=True)
class Operation:
    options: type[options.ModelOptions]
    run: Callable[[Source, FitSpec, Any], Outcome]


OPERATIONS = {
    "fit": Operation(options.FitOptions, fitting.fit),
    "cv": Operation(options.CvOptions, fitting.cross_validate),
    "learning-curve": Operation(options.LearningCurveOptions, diagnose.learning_curve),
    "bias-variance": Operation(options.BiasVarianceOptions, diagnose.bias_variance),
}


def perform(
    services: Services, name: str, given: options.ModelOptions, payload: Payload
) -> Outcome:
    source, spec = open_table(services, given, payload)
    # Overflow is looked for in the results, where it can be refused with a reason.
    with source.origin.placing_errors(), np.errstate(all="ignore"):
        try:
            return OPERATIONS[name].run(source, spec, given)
        except np.linalg.LinAlgError:
            raise overflow() from None
