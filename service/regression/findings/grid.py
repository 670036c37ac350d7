"""A best alpha at the edge of its grid."""

from collections.abc import Iterator

from service.model.model import Finding
from service.regression.selection.choice import CrossValidation
from service.regression.selection.curves import ends_too_soon


def about_grid(cv: CrossValidation) -> Iterator[Finding]:
    curve, fitter = cv.chosen.curve, cv.chosen.fitter
    if ends_too_soon(curve, cv.search, fitter.resolution * fitter.null_loss):
        end, way = (
            ("smallest", "smaller") if curve.deviance.mean.argmin() else ("largest", "larger")
        )
        yield Finding(
            "alpha_at_grid_edge",
            f"The best alpha is the {end} that was tried, so a {way} one may be better. Add "
            f"{way} values to `alphas`, or leave it out.",
        )
