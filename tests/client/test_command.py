"""The `ridgeline` command, as a person and a script use it."""

import json
import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

from ridgeline.schemas.options import FitOptions
from service import cli
from tests.server import COMMAND

HOMES = str(Path(__file__).parents[2] / "examples/homes.csv")


@pytest.fixture
def run(monkeypatch, capfd, server):
    """In this process, which is far quicker, and against the server."""
    monkeypatch.setenv("RIDGELINE_URL", server.url)

    def command(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["ridgeline", *words])
        if fails:
            with pytest.raises(SystemExit) as ended:
                cli.main()
            assert capfd.readouterr().out == ""
            return ended.value.code
        cli.main()
        return capfd.readouterr().out

    return command


def test_with_no_server_it_fits_and_predicts(tmp_path):
    def run(*words):
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("RIDGELINE_")
        }
        return subprocess.run(
            [*COMMAND, *words], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    fitted = run("fit", HOMES, "--target", "price")
    assert (fitted.returncode, fitted.stderr) == (0, "")
    for words in ("city (3 levels)", "Held out", "What matters most", "Findings"):
        assert words in fitted.stdout
    (advice,) = (line for line in fitted.stdout.splitlines() if "ridgeline predict" in line)
    predicted = run(*advice.replace("NEW.csv", HOMES).split()[1:])
    assert pd.read_csv(StringIO(predicted.stdout)).prediction.corr(pd.read_csv(HOMES).price) > 0.9
    refused = run("predict", "homes", "absent.csv")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr == "ridgeline: absent.csv: No such file or directory\n"


def test_every_command_serves_a_script(run, api):
    words = ["--target", "price", "--exclude", "sold", "age", "--name", "typed", "--json"]
    model = json.loads(run("fit", HOMES, *words))
    assert model == api.get("/models/typed").json()
    assert (
        model["provenance"]["options"].items()
        >= {"method": "auto", "exclude": ["sold", "age"]}.items()
    )
    run("fit", HOMES, *words, "--method", "ridge", "--no-standardize", "--interactions")
    scores = pd.read_csv(
        StringIO(run("predict", "typed", HOMES, "--interval", "0.9", "--keep", "city"))
    )
    assert list(scores) == ["city", "prediction", "lower", "upper", "flags"]
    assert json.loads(run("--json", "evaluate", "typed:1", HOMES))["metrics"] == pytest.approx(
        model["metrics"]["train"]
    )
    assert "typed:1" in run("evaluate", "typed", HOMES, "--compare-to", "typed:1")
    assert run("promote", "typed:1") == "typed@production is now typed:1.\n"
    assert [each["aliases"] for each in json.loads(run("models", "typed", "--json"))["models"]] == [
        [],
        ["production"],
    ]
    assert "homes.csv" in run("models")
    assert json.loads(run("export", "typed"))["format"] == 2
    assert 'FROM "homes"' in run("export", "typed", "--table", "homes")
    assert run("report", "typed:1") == api.get("/models/typed:1/report").text


def test_a_refusal_goes_to_standard_error(run):
    assert "Did you mean 'price'?" in run("fit", HOMES, "--target", "prise", fails=True)
    assert (
        json.loads(run("predict", "nothing", HOMES, "--json", fails=True))["code"]
        == "model_not_found"
    )


def test_help_lists_every_option_and_loads_nothing_slow():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from service.cli import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "fit", "--help"], capture_output=True, text=True
    )
    listed = {
        name for name in FitOptions.model_fields if f"--{name.replace('_', '-')}" in done.stdout
    }
    assert set(FitOptions.model_fields) - listed == {"dataset_id"}
    assert {"numpy", "numba", "httpx", "fastapi", "rich"}.isdisjoint(done.stderr.split())


def test_odd_arguments_and_a_damaged_folder_get_a_message(run, monkeypatch, tmp_path):
    assert "ASCII" in run("models", "--key", "clé", fails=True)
    assert "No such file" in run("predict", "m", "~nobody-here/x.csv", fails=True)
    (tmp_path / "ridgeline.db").write_text("not a database" * 100)
    monkeypatch.delenv("RIDGELINE_URL")
    monkeypatch.setenv("RIDGELINE_DATA_DIR", str(tmp_path))
    assert "damaged" in run("models", fails=True)
