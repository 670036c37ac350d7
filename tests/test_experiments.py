"""The outcome of each classic experiment in examples/."""

import numpy as np
import pytest

from examples import experiments


def rises(values):
    return bool((np.diff(list(values)) > 0).all())


def test_the_spread_of_lines_shrinks(api):
    assert rises(
        -ends.std(axis=0).mean() for ends in experiments.more_rows_steady_the_line(api).values()
    )


def test_errors_part_as_noise_grows(api):
    assert rises(test - train for train, test in experiments.noise_parts_the_errors(api).values())


def test_spurious_columns_hurt_and_penalties_help(api):
    errors = experiments.spurious_columns(api)
    train, test = np.array(list(errors["ols"].values())).T
    assert rises(-train)
    assert rises(test)
    assert rises(errors[method][90][1] for method in ("lasso", "ridge", "ols"))


def test_degree_one_has_neither_bias_nor_variance(api):
    constant, line, wiggle = experiments.degree_trades_bias_for_variance(api).values()
    assert constant["bias2"] > max(1, 4 * constant["variance"])
    assert wiggle["variance"] > max(1, 4 * wiggle["bias2"])
    assert line["bias2"] + line["variance"] < 0.1


def test_alpha_raises_bias_and_lowers_variance(api):
    curve = experiments.penalty_trades_variance_for_bias(api)
    assert rises(point["bias2"] for point in curve)
    assert rises(-point["variance"] for point in curve)


@pytest.mark.slow
def test_they_are_drawn(api, tmp_path):
    experiments.draw(api, tmp_path / "experiments.png")
    assert (tmp_path / "experiments.png").stat().st_size > 50_000
