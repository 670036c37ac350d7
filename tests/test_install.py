"""Installed outside the checkout, the command fits, predicts and reports."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves(request, servers, tmp_path, source):
    if not request.config.getoption("--thorough"):
        pytest.skip("needs --thorough")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    tools, pins = tmp_path / "venv/bin", ROOT / "requirements/serve.txt"
    subprocess.run([tools / "pip", "install", "--quiet", "-c", pins, requirement], check=True)
    api = servers(command=[tools / "ridgeline"]).start().api
    model = api.fit((ROOT / "examples/homes.csv").read_bytes(), target="price", method="auto")
    assert len(api.predict(model, (ROOT / "examples/homes.csv").read_bytes())["predictions"]) == 160
    assert api.get(f"/models/{model['model_id']}/report").is_success
