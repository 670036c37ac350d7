"""Each recipe runs as it is written, and prints what the page says."""

import re
from pathlib import Path

import pytest

import ridgeline

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"-?\d+\.?\d*")


def assert_reads_alike(found, shown):
    """The last digit may round the other way on another machine."""
    assert NUMBER.sub("#", found).split() == NUMBER.sub("#", shown).split()
    for own, other in zip(NUMBER.findall(found), NUMBER.findall(shown), strict=True):
        assert float(own) == pytest.approx(float(other), rel=0.02), found


def test_the_recipes(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("RIDGELINE_DATA_DIR", str(tmp_path))
    page, names = (ROOT / "docs/recipes.md").read_text(), {}
    blocks = re.findall(r"(?s)```python\n(.*?)```(?:\n```text\n(.*?)```)?", page)
    assert len(blocks) == 9
    for code, shown in blocks:
        exec(code, names)
        assert_reads_alike(capsys.readouterr().out, shown)
    names["client"].close()


def test_the_clients_example(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("RIDGELINE_DATA_DIR", str(tmp_path))
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/client.md").read_text())[1], {})
    assert "What matters most" in capsys.readouterr().out


def test_the_readme_shows_what_the_command_prints(tmp_path):
    shown = re.search(r"(?s)```text\n(.*?)```", (ROOT / "README.md").read_text())[1]
    with ridgeline.Client(data_dir=tmp_path) as client:
        model = client.fit(ROOT / "examples/homes.csv", "price", method="auto", name="homes")
    assert_reads_alike(str(model), shown)
