"""Each kind of standard error against statsmodels, and how often a null effect is called real."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

from service.operations.describe import describe
from service.regression import fitting
from service.regression.data.training_data import TrainingData
from service.regression.spec import Estimator, FitSpec
from service.storage.models import Label
from service.table import Table
from tests.glm_oracles import FAMILIES, draw, glm_problem, statsmodels_family
from tests.server import codes


def errors(model):
    return [term["std_error"] for term in model["inference"]["terms"].values()]


def fitted(family, X, y, w=None, **covariance):
    if family == "gaussian":
        return sm.WLS(y, sm.add_constant(X), 1.0 if w is None else w).fit(**covariance)
    model = sm.GLM(y, sm.add_constant(X), statsmodels_family(family), var_weights=w)
    return model.fit(tol=1e-13, tol_criterion="params", **covariance)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", ["gaussian", *FAMILIES])
def test_every_kind_matches_statsmodels(api, family, weighted):
    (X, y), random = glm_problem(family, 200, 3, 0.5), np.random.default_rng(2)
    w = random.uniform(1, 4, 200) if weighted else np.ones(200)
    groups, shuffle = random.integers(25, size=200), random.permutation(200)
    table = {
        "X": np.column_stack([X, groups, np.arange(200)])[shuffle],
        "y": y[shuffle],
        "family": family,
    }
    table |= {"features": ["x1", "x2", "x3"], "weights": 1000 * w[shuffle]}
    w /= w.mean()

    plain = fitted(family, X, y, w)
    assert_allclose(errors(api.fit(**table, covariance="classical")), plain.bse, 1e-8)

    if family == "gaussian":
        robust = plain.HC3_se
    else:  # For these, statsmodels' own "HC3" leaves the leverages out.
        scores = plain.model.score_obs(plain.params) / (1 - plain.get_hat_matrix_diag())[:, None]
        robust = np.linalg.norm(scores @ np.linalg.inv(plain.model.hessian(plain.params)), axis=0)
    assert_allclose(errors(api.fit(**table, covariance="robust")), robust, 1e-8)

    model = api.fit(**table, group_column="x4")
    theirs = fitted(family, X, y, w, cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert (model["inference"]["covariance"], model["inference"]["degrees_of_freedom"]) == (
        "cluster",
        24,
    )
    assert_allclose(errors(model), theirs.bse, 1e-8)
    assert_allclose(
        model["inference"]["terms"]["x1"]["p_value"],
        2 * stats.t.sf(abs(theirs.tvalues[1]), 24),
        1e-6,
    )

    for lags in (None, 2):
        model = api.fit(**table, time_column="x5", lags=lags)
        assert (model["inference"]["covariance"], model["inference"]["lags"] == 2) == (
            "hac",
            lags == 2,
        )
        theirs = fitted(
            family, X, y, w, cov_type="HAC", cov_kwds={"maxlags": model["inference"]["lags"]}
        )
        assert_allclose(errors(model), theirs.bse, 1e-8)


def test_rows_at_one_time_are_summed_before_lags_are_taken(api):
    (X, y), times = glm_problem("gaussian", 200, 2), np.arange(200) % 40
    model = api.fit(X=np.column_stack([X, times]), y=y, time_column="x3", lags=3)
    options = {"time": times, "maxlags": 3, "use_correction": False}
    assert_allclose(
        errors(model), fitted("gaussian", X, y, cov_type="hac-groupsum", cov_kwds=options).bse, 1e-9
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "options", [{}, {"covariance": "robust"}, {"group_column": "x3"}, {"time_column": "x3"}]
)
def test_frequency_weights_equal_repeated_rows(api, family, options):
    (X, y), w = glm_problem(family, 80, 2), np.random.default_rng(0).integers(1, 4, 80)
    X, options = np.column_stack([X, np.arange(80) // 4]), options | {"family": family}
    weighted = api.fit(X=X, y=y, weights=w, weight_kind="frequency", **options)
    assert_allclose(
        errors(weighted), errors(api.fit(X=X.repeat(w, 0), y=y.repeat(w), **options)), 1e-8
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_the_scale_of_precision_weights_changes_no_error_or_interval(api, family):
    (X, y), w = glm_problem(family, 200, 2), np.random.default_rng(0).uniform(1, 1.5, 200)
    small, large = (api.fit(X=X, y=y, weights=w * scale, family=family) for scale in (1e-4, 1e5))
    assert_allclose(errors(small), errors(large), 1e-9)
    assert_allclose(
        *(api.predict(each, X=X, interval=0.9)["upper"] for each in (small, large)), 1e-9
    )


def _ar(random, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], random.normal(size=n + 50))[50:]


def null_effect(kind, random, n=200):
    """A column that does nothing, the target, a group or time, and the options."""
    x, unit = random.normal(size=n), np.arange(n)
    if kind.startswith("clustered"):
        unit //= 10
        x, shared = x + 2 * random.normal(size=20)[unit], random.normal(size=20)[unit]
        family = "binomial" if "binomial" in kind else "gaussian"
        return x, draw(family, shared, random), unit, {"group_column": "unit", "family": family}
    if kind == "autocorrelated":
        return _ar(random, n, 0.8), _ar(random, n, 0.8), unit, {"time_column": "unit"}
    if kind == "overdispersed":
        return x, random.poisson(random.gamma(1, 4, n)), unit, {"family": "poisson"}
    if kind == "a small noisy group":
        x = 1.0 * (unit < 30)
    sizes = {
        "equal": 1,
        "unequal": np.abs(x),
        "growing": np.exp(x / 2),
        "a small noisy group": 1 + 2 * x,
    }
    return x, sizes[kind] * random.normal(size=n), unit, {}


@pytest.mark.parametrize(
    ("kind", "covariance"),
    [
        ("equal", "classical"),
        ("unequal", "robust"),
        ("growing", "robust"),
        ("a small noisy group", "robust"),
        ("overdispersed", "robust"),
        ("clustered", "cluster"),
        ("clustered binomial", "cluster"),
        ("autocorrelated", "hac"),
    ],
)
@pytest.mark.slow
def test_a_null_effect_is_rarely_significant_by_default(kind, covariance):
    random, found = np.random.default_rng(0), []
    for _ in range(600):
        *columns, options = null_effect(kind, random)
        table = Table.of_matrix(["x", "y", "unit"], np.column_stack(columns))
        data = TrainingData.of(table, FitSpec("y", features=["x"], **options), None)
        with np.errstate(all="ignore"):
            model = fitting.fit(data, Estimator("ols", None), 0.0, 1)
        inference = describe(model, Label("m", None, None, 0.0)).inference
        found.append((inference.terms["x"].p_value < 0.05, inference.covariance == covariance))
    rejected, as_expected = np.mean(found, axis=0)
    assert 0.02 < rejected <= 0.09
    assert as_expected > 0.97


def test_overdispersion_is_reported(api):
    x, y, *_ = null_effect("overdispersed", np.random.default_rng(0))
    assert "overdispersion" in codes(api.fit(X=x[:, None], y=y, family="poisson"))


def test_a_level_seen_once_gets_a_robust_error_from_the_other_rows(api):
    X, y = glm_problem("gaussian", 200, 1)
    data = {"x": X[:, 0].tolist(), "city": ["z"] + ["a"] * 199, "y": y.tolist()}
    robust, plain = (
        api.fit(data=data, target="y", covariance=kind) for kind in ("robust", "classical")
    )
    assert_allclose(errors(robust)[-1], errors(plain)[-1], 0.01)


def test_a_panel_gets_its_published_clustered_error(api, reference):
    file = (reference / "inference/PetersenCL.csv").read_bytes()
    model = api.fit(file, target="y", features="x", group_column="firm")
    assert model["inference"]["terms"]["x"]["std_error"] == pytest.approx(0.050596, abs=5e-7)


def test_claims_get_their_published_p_values_as_a_rate_and_as_counts(api, reference):
    frame = pd.read_csv(reference / "inference/Insurance.csv")
    rates = frame.assign(rate=frame.pop("Claims") / frame.Holders)
    model = api.fit(
        rates.drop(columns="Claims", errors="ignore").to_csv(index=False),
        target="rate",
        categorical="District",
        weight_column="Holders",
    )
    assert model["inference"]["covariance"] == "classical"
    assert model["inference"]["terms"]["District=2"]["p_value"] == pytest.approx(0.610, abs=5e-4)
    model = api.fit(
        (reference / "inference/Insurance.csv").read_bytes(),
        target="Claims",
        categorical="District",
        family="poisson",
        exposure_column="Holders",
    )
    assert model["inference"]["terms"]["District=2"]["p_value"] == pytest.approx(0.548, abs=5e-4)
    assert 64 * model["metrics"]["train"]["deviance"] == pytest.approx(51.420, abs=5e-4)
    assert model["inference"]["degrees_of_freedom"] == 54


@pytest.mark.parametrize(
    ("sizes", "is_few"), [([100, 100], True), ([200] + [8] * 29, True), ([20] * 10, False)]
)
def test_errors_that_rest_on_few_groups_say_so(api, sizes, is_few):
    X, y = glm_problem("gaussian", sum(sizes), 1)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    assert (
        "few_groups" in codes(api.fit(X=np.column_stack([X, groups]), y=y, group_column="x2"))
    ) == is_few


def panel(n_shops, n_weeks, intercept):
    """Request options for a model with an effect for each shop and week; and its matrix."""
    random, shops = np.random.default_rng(0), np.arange(1200) % n_shops
    weeks, times = random.permutation(1200) % n_weeks, np.arange(1200) // 20
    x, w = random.normal(50, 2, 1200) + shops / 50, random.uniform(1, 3, 1200)
    y = x + np.sin(shops) + random.normal(size=1200) * np.abs(x - 50)
    data = {"x": x.tolist(), "y": y.tolist(), "unit": times.tolist()}
    data |= {"shop": [f"s{at:03}" for at in shops], "week": [f"w{at:03}" for at in weeks]}
    options = {"data": data, "target": "y", "weights": w, "fit_intercept": intercept}
    options |= {"features": ["x", "shop", "week"], "categorical": ["shop", "week"]}
    matrix = pd.get_dummies(pd.DataFrame(data)[options["features"]], prefix_sep="=", dtype=float)
    matrix = matrix.drop(columns="week=w000")
    if intercept:
        matrix = matrix.drop(columns="shop=s000").assign(intercept=1.0)
    return options, matrix


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("levels", [(150, 3), (120, 100)], ids=["one long", "two long"])
def test_errors_with_hundreds_of_levels_match_statsmodels(api, levels, intercept):
    options, matrix = panel(*levels, intercept)
    units, theirs = (
        np.array(options["data"]["unit"]),
        sm.WLS(options["data"]["y"], matrix, options["weights"]),
    )
    by_time = {"time": units, "maxlags": 2, "use_correction": False}
    for asked, expected in [
        ({"covariance": "classical"}, theirs.fit()),
        ({"covariance": "robust"}, theirs.fit(cov_type="HC3")),
        ({"group_column": "unit"}, theirs.fit(cov_type="cluster", cov_kwds={"groups": units})),
        ({"time_column": "unit", "lags": 2}, theirs.fit(cov_type="hac-groupsum", cov_kwds=by_time)),
    ]:
        terms = api.fit(**options, **asked)["inference"]["terms"]
        assert_allclose([terms[name]["std_error"] for name in matrix], expected.bse, 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_exact_intervals_with_a_long_category_match_statsmodels(api, intercept):
    options, matrix = panel(150, 3, intercept)
    model = api.fit(**options | {"weights": None}, covariance="classical")
    expected = sm.OLS(options["data"]["y"], matrix).fit().get_prediction().conf_int(True, 0.1)
    found = api.predict(model, data=options["data"], interval=0.9)
    assert_allclose(np.column_stack([found["lower"], found["upper"]]), expected, 1e-9)


def test_a_column_that_a_long_category_decides_is_named_as_dependent(api):
    options, _ = panel(150, 3, True)
    options["data"]["x"] = (np.arange(1200) % 150 * 0.1).tolist()
    model = api.fit(**options)
    assert model["inference"]["terms"]["x"]["std_error"] is None
    assert model["inference"]["terms"]["week=w001"]["std_error"] > 0
