"""The losses. Each family has a link, a unit deviance, and the targets that it can fit.

`y` is (rows,), and the linear predictor `eta` is (rows,) or (fits, rows).
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit, logit

from service.arrays import Floats, Mask
from service.solver.derivatives import BINOMIAL, fill_derivatives

FamilyName = Literal["gaussian", "binomial", "poisson", "gamma", "tweedie"]
TargetTransform = Literal["log"]

# The square of e to this power is still a float.
LARGEST_EXPONENT = 340.0


@dataclass(frozen=True)
class Family:
    name: ClassVar[FamilyName]
    # Whether the size of the noise is estimated, or follows from the mean.
    has_dispersion: ClassVar[bool] = True
    # What a target must be, in words.
    domain: ClassVar[str] = ""
    # Of the mean, which the variance follows.
    power: float = 0.0

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def inside(self, mean: Floats, n_rows: int) -> Floats:
        """A mean whose link is finite: where the rows have one outcome, half a row has another."""
        return mean if np.isfinite(self.link(mean)).all() else (n_rows * mean + 0.5) / (n_rows + 1)

    def bounded(self, eta: Floats) -> Floats:
        """Held to where a loss is finite, so that a wild fit scores badly and does not overflow."""
        return eta if self == GAUSSIAN else eta.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)

    def variance(self, mean: Floats) -> Floats:
        """Up to the dispersion."""
        return np.asarray(mean**self.power)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        raise NotImplementedError

    def errors(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The target less the mean, and the deviance. The two are broadcast together."""
        return y - self.mean(eta), self.deviance(y, eta)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """For one fit: the score, which is how fast half the deviance falls, and the curvature."""
        loss, score, curvature = np.empty((3, len(y)))
        fill_derivatives(self.power, y, eta, loss, score, curvature)
        return score, curvature

    def information(self, eta: Floats) -> Floats:
        """The curvature that is expected at this eta, whatever y turns out to be."""
        return self.derivatives(self.mean(eta), eta)[1]

    def outside(self, y: Floats) -> Mask:
        return np.zeros(len(y), dtype=bool)


class Gaussian(Family):
    name = "gaussian"

    def response(self, y: Floats) -> Floats:
        """What least squares fits."""
        return y

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return self.errors(y, eta)[1]

    def errors(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        residuals = y - self.mean(eta)
        return residuals, residuals**2

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return self.response(y) - eta, np.ones_like(eta)

    def information(self, eta: Floats) -> Floats:
        return np.ones_like(eta)


@dataclass(frozen=True)
class LogGaussian(Gaussian):
    """Fitted as squared error on log y, and judged as squared error on y."""

    domain = "above zero"
    power: float = 2.0

    def response(self, y: Floats) -> Floats:
        return np.log(y)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def outside(self, y: Floats) -> Mask:
        return y <= 0


@dataclass(frozen=True)
class Binomial(Family):
    name, has_dispersion = "binomial", False
    power: float = BINOMIAL

    def link(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(expit(eta))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return self.errors(y, eta)[1]

    def errors(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        y, eta = np.broadcast_arrays(y, eta)
        loss, score, curvature = np.empty((3, y.size))
        fill_derivatives(self.power, y.flatten(), eta.flatten(), loss, score, curvature)
        loss *= 2
        return score.reshape(y.shape), loss.reshape(y.shape)

    def information(self, eta: Floats) -> Floats:
        return self.derivatives(np.ones_like(eta), eta)[1]


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is a power of the mean."""

    name: ClassVar[FamilyName] = "tweedie"
    domain = "zero or more"
    power: float = 1.5

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        # Written in log(mean / y), so that large targets lose no digits.
        rising, falling = 2 - self.power, 1 - self.power
        gap = eta - np.log(np.where(y > 0, y, 1))
        deviance = y**rising * (_box_cox(gap, rising) - _box_cox(gap, falling))
        if rising:
            deviance = np.where(y > 0, deviance, np.exp(rising * eta) / rising)
        return np.asarray(2 * deviance)

    def outside(self, y: Floats) -> Mask:
        return y < 0


@dataclass(frozen=True)
class Poisson(Tweedie):
    name, has_dispersion = "poisson", False
    power: float = 1.0


@dataclass(frozen=True)
class Gamma(Tweedie):
    name, domain = "gamma", "above zero"
    power: float = 2.0

    def outside(self, y: Floats) -> Mask:
        return y <= 0


GAUSSIAN = Gaussian()


def family_of(
    name: FamilyName, power: float | None = None, transform: TargetTransform | None = None
) -> Family:
    if name == "gaussian":
        return LogGaussian() if transform else GAUSSIAN
    if name == "tweedie":
        return Tweedie(power or Tweedie.power)
    return {"binomial": Binomial(), "poisson": Poisson(), "gamma": Gamma()}[name]


def _box_cox(log_value: Floats, power: float) -> Floats:
    return np.expm1(power * log_value) / power if power else log_value
