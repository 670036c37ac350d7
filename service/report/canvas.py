"""One look for every chart, drawn to SVG in which callers' text stays text."""

import re
import threading
from collections.abc import Callable
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a93a0", "#1f2733"
PALETTE = [
    BLUE,
    ORANGE,
    "#2e8b57",
    "#b03a5b",
    "#7456b5",
    "#1596a6",
    "#8c6d31",
    "#c95fb0",
    "#6b7a1f",
    GREY,
]

_STYLE = {
    "svg.fonttype": "none",
    # Or a column named with two dollar signs would be parsed as a formula.
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c5cbd3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "xtick.color": "#5b6675",
    "ytick.color": "#5b6675",
    "legend.frameon": False,
}
_NOT_XML = re.compile("[\x00-\x1f\x7f\ufffe\uffff]")
# Matplotlib's settings and font cache are global.
_lock = threading.Lock()


def svg(
    paint: Callable[["Axes"], None],
    size: tuple[float, float] = (5, 3.4),
    left: float = 0.7,
    right: float = 0.15,
) -> str:
    """Sizes are in inches. Margins are fixed, because measuring text doubles the time."""
    # Imported here because it takes half a second, and many deployments never draw.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    width, height = size
    out = StringIO()
    with _lock, rc_context({**_STYLE, "svg.hashsalt": "ridgeline"}), np.errstate(all="ignore"):  # type: ignore[dict-item]
        figure = Figure(size)
        paint(
            figure.add_axes(
                (left / width, 0.5 / height, 1 - (left + right) / width, 1 - 0.62 / height)
            )
        )
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    drawn = out.getvalue()
    return drawn[drawn.index("<svg") :].replace(
        "font-family: 'DejaVu Sans',", "font-family: system-ui, 'DejaVu Sans',"
    )


def label(text: str, limit: int = 28) -> str:
    text = _NOT_XML.sub(" ", text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def log_scale(axes: "Axes", which: str) -> None:
    """With plain tick labels: the default ones are formulas, which are switched off."""
    from matplotlib.ticker import LogLocator, NullLocator

    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_major_formatter("{x:g}")
    low, high = axis.get_data_interval()
    if low > 0 and high < 30 * low:
        axis.set_ticks([float(f"{tick:.2g}") for tick in np.geomspace(low, high, 5)])
    axis.set_minor_locator(NullLocator())
