"""The manual's examples run, and nothing that a user can meet is left out of it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from ridgeline import limits as option_limits
from service import limits
from service.settings import Settings

ROOT = Path(__file__).parents[1]
SOURCE = "".join(
    path.read_text()
    for top in ("service", "client/ridgeline")
    for path in (ROOT / top).rglob("*.py")
)
LIMIT_ROWS = {
    "MAX_CELLS": "Cells in memory",
    "MAX_COLUMNS": "Columns",
    "MAX_TERMS": "Terms after expansion",
    "MAX_SQUARE": "The smaller of rows and terms",
    "MAX_LEVELS": "Levels in a category",
    "MAX_GROUPS": "Groups",
    "MAX_ALPHAS": "Alphas",
    "MAX_CURVES": "Curves",
    "MAX_FOLDS": "Folds",
    "MAX_RESAMPLES": "Resamples",
    "MAX_DEGREE": "Degree",
    "MAX_RAW_PRODUCTS": "Products to expand when a polynomial is written in raw units",
    "MAX_ADDITIVE_COLUMNS": "Columns of an additive model",
    "MAX_ADDITIVE_FOLDS": "Folds of an additive model",
    "MAX_BASIS": "Bumps or knots",
    "MAX_LEAVE_ONE_OUT_ROWS": "Rows in leave-one-out",
    "MAX_REFITS": "Refits in leave-one-out",
    "MAX_PATH_CELLS": "Numbers in `include_path`",
    "MAX_INTERVAL_TERMS": "Terms for exact prediction intervals",
    "MAX_SQL_NUMBERS": "Numbers, levels and columns in exported SQL",
    "MAX_FLAGS": "Flags listed in a reply",
    "MAX_NAME_LENGTH": "Characters in a column's name",
}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_examples_run(server, page):
    blocks = re.findall(r"(?s)```bash\n(.*?)```", (ROOT / page).read_text())
    replies = []
    for command in "\n".join(blocks).split("curl ")[1:]:
        command = command.replace("localhost:8000", f"localhost:{server.port}")
        done = subprocess.run(
            f"curl --fail --noproxy '*' {command}",
            shell=True,
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, command
        replies.append(done.stdout)
    (prediction,) = (json.loads(reply) for reply in replies if '"flag_counts"' in reply)
    assert prediction["lower"] < prediction["predictions"] < prediction["upper"]
    assert set(prediction["flag_counts"]) == (
        {"imputed"} if page == "README.md" else {"out_of_range", "unseen_level"}
    )


def test_every_setting_is_documented():
    page = (ROOT / "docs/operating.md").read_text()
    documented = set(re.findall(r"(?m)^\| `RIDGELINE_(\w+)`", page))
    assert documented == {name.upper() for name in Settings.model_fields} - {"WORKERS"}


def test_every_limit_has_its_own_row():
    page = (ROOT / "docs/operating.md").read_text().partition("## Limits")[2]
    rows = dict(re.findall(r"(?m)^\| (.*?) \| ([\d,]*\d)", page))
    every = vars(limits) | vars(option_limits)
    fixed = {name: value for name, value in every.items() if name.startswith("MAX_")}
    assert {name: rows.get(row) for name, row in LIMIT_ROWS.items()} == {
        name: f"{value:,}" for name, value in fixed.items()
    }


def test_every_code_is_documented():
    raised = set(
        re.findall(
            r'\b(?:[A-Z]\w+Error|Finding|naming|problem)\(\s*(?:\d+,\s*)?"([a-z_]+)",', SOURCE
        )
    )
    assert len(raised) > 50
    assert raised - set(re.findall(r"`(\w+)`", (ROOT / "docs/codes.md").read_text())) == set()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
