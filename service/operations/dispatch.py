"""The fitting operations by name. A direct request and a job both run them through here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.operations import diagnose, fitting
from service.operations.outcome import Outcome
from service.operations.recipes import open_table
from service.operations.services import Services
from service.operations.submission import Submission, Upload
from service.regression.design import overflow
from service.regression.recipe import Recipe
from service.schemas import options
from service.table import Source


@dataclass(frozen=True)
class Operation:
    options: type[options.ModelOptions]
    run: Callable[[Source, Recipe, Any], Outcome]


OPERATIONS = {
    "fit": Operation(options.FitOptions, fitting.fit),
    "cv": Operation(options.CvOptions, fitting.cv),
    "learning-curve": Operation(options.LearningCurveOptions, diagnose.learning_curve),
    "bias-variance": Operation(options.BiasVarianceOptions, diagnose.bias_variance),
}


def open_request(services: Services, name: str, upload: Upload) -> Submission[options.ModelOptions]:
    return Submission.of(upload, OPERATIONS[name].options, services.settings.max_body_bytes)


def perform(services: Services, name: str, upload: Upload) -> Outcome:
    submission = open_request(services, name, upload)
    # Overflow is looked for in the results, where it can be refused with a reason.
    with submission.placing_errors(), np.errstate(all="ignore"):
        source, recipe = open_table(services, submission)
        try:
            return OPERATIONS[name].run(source, recipe, submission.options)
        except np.linalg.LinAlgError:
            raise overflow() from None
