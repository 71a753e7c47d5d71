"""One look for every figure.

Colours are Okabe and Ito's, with Tol's wine for their faint yellow. Each series also has its own marker.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

BLUE, ORANGE, GREEN, RED, PINK, SKY, WINE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#882255",
    "#777777",
)
PALETTE = (BLUE, ORANGE, GREEN, RED, PINK, SKY, WINE, GREY, "#000000")
MARKERS = "os^DvPX*h"
MODELS = ("nonlinear", "linear", "positional", "factored", "baseline")
BOUND: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.1}
_RC: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


def series(k: int) -> dict[str, Any]:
    return {"color": PALETTE[k % len(PALETTE)], "marker": MARKERS[k % len(MARKERS)]}


def model(name: str) -> dict[str, Any]:
    return series(7 if name == "baseline" else MODELS.index(name)) | {"label": name}


@contextmanager
def panels(rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure of the page's width, and its axes as a flat array."""
    with matplotlib.rc_context(_RC):
        figure = Figure((10, height * rows + 0.4), layout="constrained")
        yield figure, np.ravel(figure.subplots(rows, columns, **options))


def _short(value: float, _: object = None) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{letter}"
    return f"{value:.3g}"


def logarithmic(axes: Axes, which: str = "xy") -> None:
    """Log scales with plain numbers, and enough ticks on a short range. Call it after plotting."""
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis, (low, high) = getattr(axes, f"{name}axis"), getattr(axes, f"get_{name}lim")()
        steps = (
            (1,)
            if high / low > 200
            else (1, 3)
            if high / low > 30
            else (1, 2, 5)
            if high / low > 5
            else (1, 1.5, 2, 3, 5, 7)
        )
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=12))
        axis.set_major_formatter(ticker.FuncFormatter(_short))
        axis.set_minor_locator(ticker.NullLocator())


def png(figure: Figure, legend: bool = True) -> bytes:
    """The figure with one legend for all its panels, in few colours to keep the report small."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries and legend:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 5))
    raw, small = io.BytesIO(), io.BytesIO()
    figure.savefig(raw, format="png", dpi=110)
    Image.open(raw).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(
        small, "png", optimize=True
    )
    return small.getvalue()
