"""Installed outside the checkout, the command fits, predicts and reports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


HOMES = ROOT / "examples/homes.csv"
pytestmark = pytest.mark.slow


def install(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    tools, pins = folder / "venv/bin", ROOT / "requirements/serve.txt"
    subprocess.run([tools / "pip", "install", "--quiet", "-c", pins, requirement], check=True)
    return tools


def output(folder, *command):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_with_a_server_and_without(servers, tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    command = install(tmp_path, requirement) / "ridgeline"
    output(tmp_path, command, "fit", HOMES, "--target", "price", "--name", "homes")
    api = servers(command=[command], data_dir=tmp_path / "ridgeline-data").start().api
    served = api.predict("homes", HOMES.read_bytes())["predictions"]
    lines = output(tmp_path, command, "predict", "homes", HOMES).splitlines()[1:]
    assert [float(line.split(",")[0]) for line in lines] == served
    assert api.get("/models/homes/report").is_success
    assert api.get("/").is_success


def test_the_client_alone_talks_to_a_server(server, tmp_path):
    tools = install(tmp_path, ROOT / "client")
    assert "numpy" not in output(tmp_path, tools / "pip", "freeze")
    script = (
        f"import ridgeline; model = ridgeline.Client({server.url!r}).fit({str(HOMES)!r}, 'price')\n"
        f"print(len(model.predict({str(HOMES)!r})))"
    )
    assert output(tmp_path, tools / "python", "-c", script) == "160\n"
    assert "price" in output(tmp_path, tools / "ridgeline", "models", "--url", server.url)
    command = ["env", "-u", "PYTHONPATH", tools / "ridgeline", "models"]
    alone = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (alone.returncode, "[no_service]" in alone.stderr) == (1, True)
