"""Five classic experiments on overfitting, run against a Ridgeline service and drawn.

    .venv/bin/python examples/experiments.py [--url http://127.0.0.1:8000] [--output FILE.png]

It needs Matplotlib, which `make test` installs. The models that they store are deleted again.
"""

import argparse
from pathlib import Path

import httpx
import numpy as np
from matplotlib.figure import Figure


def ask(client, route, X, y=None, **options):
    body = {"X": X.tolist(), **options} | ({} if y is None else {"y": y.tolist()})
    return client.post(route, json=body).raise_for_status().json()


def fit_and_predict(client, X, y, new_rows, **options):
    model = ask(client, "/fit", X, y, **options)
    predictions = ask(client, "/predict", new_rows, model_id=model["model_id"])["predictions"]
    client.delete(f"/models/{model['model_id']}")
    return model, np.array(predictions)


def train_and_test_error(client, random, n, truth, noise, **options):
    X = random.normal(size=(n + 300, len(truth)))
    y = X @ truth + noise * random.normal(size=len(X))
    model, predictions = fit_and_predict(client, X[:n], y[:n], X[n:], **options)
    return model["metrics"]["train"]["mse"], np.mean((predictions - y[n:]) ** 2)


def decompose(client, x, truth, noise, **options):
    """Bias and variance of fits to small samples from a large population."""
    table = np.column_stack([x, truth])
    names = {"feature_names": ["x", "truth"], "truth_column": "truth"}
    return ask(client, "/bias-variance", table, truth + noise, **names, **options)["curve"]


def more_rows_steady_the_line(client):
    """y = 0.2 + x + noise. By number of rows, both ends of each of 30 fitted lines."""
    random, ends = np.random.default_rng(1), np.array([[0.0], [1.0]])

    def line(n):
        x = random.uniform(size=(n, 1))
        return fit_and_predict(client, x, 0.2 + x[:, 0] + random.normal(0, 0.3, n), ends)[1]

    return {n: np.array([line(n) for _ in range(30)]) for n in (10, 30, 100)}


def noise_parts_the_errors(client):
    """200 rows and 100 columns. By noise, the training and test error."""
    random = np.random.default_rng(2)
    truth = random.normal(size=100)
    return {
        noise: train_and_test_error(client, random, 200, truth, noise)
        for noise in (0, 0.5, 1, 2, 3)
    }


def spurious_columns(client):
    """120 rows and 10 real columns. By method and spurious columns, training and test error."""

    def errors(method, extra):
        truth = np.append(np.ones(10), np.zeros(extra))
        runs = [
            train_and_test_error(client, np.random.default_rng(seed), 120, truth, 1, method=method)
            for seed in range(4)
        ]
        return np.mean(runs, axis=0)

    return {
        method: {extra: errors(method, extra) for extra in (0, 30, 60, 90)}
        for method in ("ols", "ridge", "lasso")
    }


def degree_trades_bias_for_variance(client):
    """y = x + 2 with uniform noise, 6 rows at a time, at degrees 0, 1 and 10."""
    random = np.random.default_rng(4)
    x = random.uniform(0, 4, 500)
    curve = decompose(
        client, x, x + 2, random.uniform(-0.5, 0.5, 500), sample_size=6, degrees=[0, 1, 10]
    )
    return {point["degree"]: point for point in curve}


def penalty_trades_variance_for_bias(client):
    """A sinusoid, 25 rows at a time, 24 Gaussian bumps, as ridge's alpha grows."""
    random = np.random.default_rng(5)
    x = random.uniform(size=1000)
    return decompose(
        client, x, np.sin(2 * np.pi * x), random.normal(0, 0.3, 1000),
        sample_size=25, method="ridge", alphas=np.geomspace(0.2, 5, 6).tolist(),
        feature_maps={"x": {"kind": "gaussian", "count": 24}},
    )  # fmt: skip


def draw(client, output):
    figure = Figure((15, 8), layout="constrained")
    lines, noise, spurious, degree, penalty, unused = figure.subplots(2, 3).flat
    unused.remove()

    for (n, ends), colour in zip(
        more_rows_steady_the_line(client).items(), ("C7", "C1", "C0"), strict=True
    ):
        lines.plot([0, 1], ends.T, color=colour, linewidth=0.7)[0].set_label(f"{n} rows")
    lines.set(title="More rows steady the line", xlabel="x", ylabel="Fitted y")

    errors = noise_parts_the_errors(client)
    noise.plot(list(errors), list(errors.values()), "o-", label=["Training", "Test"])
    noise.set(title="Noise parts the errors", xlabel="Noise", ylabel="Mean squared error")

    for at, (method, errors) in enumerate(spurious_columns(client).items()):
        train, test = np.array(list(errors.values())).T
        spurious.plot(list(errors), test, f"C{at}o-", label=f"{method}, test")
        spurious.plot(list(errors), train, f"C{at}--", label=f"{method}, training")
    spurious.set(title="Spurious columns", xlabel="Spurious columns", ylabel="Mean squared error")

    by_degree, curve = (
        degree_trades_bias_for_variance(client),
        penalty_trades_variance_for_bias(client),
    )
    for shift, part, label in ((-0.2, "bias2", "Bias²"), (0.2, "variance", "Variance")):
        degree.bar(
            np.arange(3) + shift, [point[part] for point in by_degree.values()], 0.4, label=label
        )
        penalty.semilogx(
            [point["alpha"] for point in curve], [point[part] for point in curve], "o-", label=label
        )
    degree.set_xticks(range(3), list(by_degree))
    degree.set(title="Six rows, three degrees", xlabel="Degree", yscale="log")
    penalty.set(title="A penalty trades variance for bias", xlabel="Alpha")

    for axes in figure.axes:
        axes.legend()
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).with_name("output") / "experiments.png"
    )
    arguments = parser.parse_args()
    with httpx.Client(base_url=arguments.url, timeout=120) as service:
        draw(service, arguments.output)
    print(f"Drawn in {arguments.output}")
