"""Run the named tables, or all of them, and write each into docs/benchmarks.md."""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    accuracy,
    after_the_fit,
    families,
    growth,
    machine,
    requests,
    serving,
    solvers,
    streaming,
)

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLES = {
    "machine": machine.describe,
    "accuracy": accuracy.against_lightgbm,
    "accuracy-ebm": accuracy.against_ebm,
    "additive-scale": accuracy.scale,
    "lasso": solvers.lasso,
    "methods": solvers.other_methods,
    "families": families.lasso,
    "product-rate": solvers.product_rate,
    "fitting": requests.fitting,
    "predicting": requests.predicting,
    "after-the-fit": after_the_fit.measure,
    "reports": after_the_fit.reports,
    "growth": growth.measure,
    "serving": serving.measure,
    "streaming": streaming.measure,
    "streaming-logistic": streaming.logistic,
}

for name in sys.argv[1:] or TABLES:
    print(f"\n## {name}\n", flush=True)
    with TemporaryDirectory(prefix="ridgeline-bench-") as folder:
        lines = []
        for row in TABLES[name](Path(folder)):
            lines += [f"| {' | '.join(row)} |", *(["|---" * len(row) + "|"] if not lines else [])]
            print(f"| {' | '.join(row)} |", flush=True)
    before, after = re.split(
        rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", PAGE.read_text(), maxsplit=1
    )
    PAGE.write_text(before + "\n".join(lines) + "\n" + after)
