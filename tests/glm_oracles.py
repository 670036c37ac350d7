"""The families written out plainly, sharing no code with the service."""

import numpy as np
import statsmodels.api as sm
from scipy.special import expit, xlogy

from tests.oracles import problem, scaling

POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
FAMILIES = ["binomial", *POWERS]


def statsmodels_family(family):
    log = sm.families.links.Log()
    return {
        "gaussian": sm.families.Gaussian(),
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(log),
        "tweedie": sm.families.Tweedie(log, 1.5),
    }[family]


def draw(family, eta, random):
    if family == "gaussian":
        return eta + random.normal(size=len(eta))
    if family == "binomial":
        return 1.0 * (random.random(len(eta)) < expit(eta))
    if family == "gamma":
        return random.gamma(3, np.exp(eta) / 3)
    if family == "poisson":
        return 1.0 * random.poisson(np.exp(eta))
    root = np.exp(eta / 2)  # A Poisson number of gamma amounts.
    return random.gamma(random.poisson(2 * root), root / 2)


def glm_problem(family, n, d, correlation=0.0, seed=0, intercept=0.3, size=0.8, real=10):
    X, signal = problem(n, d, correlation, seed, noise=0, real=real)
    eta = intercept + size * signal / signal.std()
    return X, draw(family, eta, np.random.default_rng(seed + 1))


def mean_of(family, eta):
    return expit(eta) if family == "binomial" else np.exp(eta)


def deviance(family, y, eta):
    mu = mean_of(family, eta)
    if family == "binomial":
        return 2 * (np.logaddexp(0, eta) - y * eta)
    if family == "poisson":
        return 2 * (xlogy(y, y / mu) - y + mu)
    if family == "gamma":
        return 2 * (np.log(mu / y) + y / mu - 1)
    return 4 * (np.sqrt(mu) + y / np.sqrt(mu) - 2 * np.sqrt(y))


def score_and_weight(family, y, eta):
    mu = mean_of(family, eta)
    if family == "binomial":
        return y - mu, mu * (1 - mu)
    p = POWERS[family]
    return (y - mu) * mu ** (1 - p), (2 - p) * mu ** (2 - p) + (p - 1) * y * mu ** (1 - p)


def glm_kkt(
    family, X, y, b, constant, alpha, l1_ratio, w=None, offset=0, factors=1, signs=0, **form
):
    """The worst violation of the optimality conditions, relative to alpha."""
    w = np.ones(len(y)) if w is None else w
    mean, std = scaling(X, w, **form)
    score = w * score_and_weight(family, y, constant + X @ b + offset)[0] / w.sum()
    gradient = ((X - mean) / std).T @ score
    gradient -= alpha * (1 - l1_ratio) * factors * b * np.where(np.isinf(std), 0, std)
    pull, l1 = np.where(signs == 0, np.abs(gradient), signs * gradient), alpha * l1_ratio * factors
    misses = np.where(b != 0, np.abs(gradient - l1 * np.sign(b)), pull - l1)
    return max(misses.max(), abs(score.sum()) * form.get("intercept", True)) / alpha


def glm_fit(family, X, y, w, alpha, l1_ratio, offset=0):
    """Raw slopes and the intercept, by reweighting around coordinate descent."""
    mean, std = scaling(X, w)
    Z, b = np.column_stack([np.ones(len(y)), (X - mean) / std]), np.zeros(X.shape[1] + 1)
    l1, l2 = (
        np.append(0, np.full(X.shape[1], alpha * share)) for share in (l1_ratio, 1 - l1_ratio)
    )
    for _ in range(2000):
        score, weight = score_and_weight(family, y, Z @ b + offset)
        gram = (Z.T * w * weight) @ Z / w.sum()
        linear, before = gram @ b + Z.T @ (w * score) / w.sum(), b.copy()
        if not l1.any():
            b = np.linalg.lstsq(gram + np.diag(l2), linear)[0]
        for j in np.tile(np.flatnonzero(gram.diagonal()), 20 * l1.any()):
            pull = linear[j] - gram[j] @ b + gram[j, j] * b[j]
            b[j] = np.sign(pull) * max(abs(pull) - l1[j], 0) / (gram[j, j] + l2[j])
        if np.abs(b - before).max() < 1e-12:
            return b[1:] / std, b[0] - mean @ (b[1:] / std)
    raise AssertionError("The oracle did not converge.")
