"""Code that calls a model, to copy."""

import json
import shlex
from typing import Any

from ridgeline.schemas.models import Model
from ridgeline.wording import reference_of


def curl(url: str, model: Model, row: dict[str, Any], has_keys: bool) -> str:
    body = json.dumps({"model_id": reference_of(model), "data": [row]}, ensure_ascii=False)
    key = '  -H "Authorization: Bearer $RIDGELINE_KEY" \\\n' * has_keys
    return (
        f"curl -sS {shlex.quote(url + '/predict')} \\\n{key}"
        f"  -H 'Content-Type: application/json' \\\n  -d {shlex.quote(body)}\n"
    )


def python(url: str, model: Model, has_keys: bool) -> str:
    imports = "import os\n\n" * has_keys + "import ridgeline\n"
    key = ", key=os.environ['RIDGELINE_KEY']" * has_keys
    return (
        f"{imports}\nclient = ridgeline.Client({url!r}{key})\n"
        f"predictions = client.predict({reference_of(model)!r}, 'new.csv')  # Or a data frame.\n"
    )
