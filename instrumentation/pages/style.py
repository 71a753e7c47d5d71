"""One look for every figure.

An instruction has the colour of its record everywhere. Other series are told apart by marker, line and grey.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from gnn_numba.engine.instructions import INSTRUCTIONS

GREY, PALE = "#666666", "#d4d4d4"
FORMATS = ("png", "svg", "pdf")
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_VARIANTS = (
    ("o", "-", "full"),
    ("s", ":", "none"),
    ("^", "-.", "full"),
    ("D", (0, (5, 1)), "none"),
    ("x", "-", "full"),
)
_MODELS = {
    "nonlinear": "#1B2A49",
    "linear": "#8C510A",
    "positional": "#7B68EE",
    "factored": "#35978F",
    "baseline": "#999999",
}
_PARTS = 6  # instructions that a stack shows by name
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
    "text.parse_math": False,  # a dollar sign in a user's text is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "gnn-numba",  # with `_METADATA`, the same figure gives the same bytes
    "pdf.fonttype": 42,
}


def colour(instruction: str) -> str:
    return (
        INSTRUCTIONS[instruction].colour
        if instruction in INSTRUCTIONS
        else PALE
        if instruction == "others"
        else "#444444"
    )


def variant(k: int) -> dict[str, Any]:
    """The k-th way to draw a line without a colour of its own."""
    return dict(zip(("marker", "linestyle", "fillstyle"), _VARIANTS[k], strict=True))


def model(name: str) -> dict[str, Any]:
    return {"color": _MODELS[name], "marker": _VARIANTS[list(_MODELS).index(name)][0], "label": name}


def largest_parts(parts: pd.DataFrame) -> pd.DataFrame:
    """The columns (instructions) with the largest shares, and the rest as "others"."""
    shares = parts.div(parts.sum(axis=1), axis=0).mean()
    named = [name for name in parts if name in shares.nlargest(_PARTS).index]
    return (
        parts[named]
        if len(named) == parts.shape[1]
        else parts[named].assign(others=parts.drop(columns=named).sum(axis=1))
    )


def stacked_bars(axes: Axes, parts: pd.DataFrame) -> None:
    """A horizontal bar for each row, split by instruction."""
    left = 0.0
    for name, values in parts.items():
        axes.barh(
            parts.index.astype(str), values, left=left, color=colour(name), edgecolor="white", linewidth=0.5, label=name
        )
        left += values
    axes.xaxis.set_major_formatter(SHORT)
    axes.grid(False, axis="y")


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


SHORT = ticker.FuncFormatter(_short)


def logarithmic(axes: Axes, which: str = "xy") -> None:
    """Log scales with plain numbers, and enough ticks on a short range. Call it after plotting."""
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis, (low, high) = getattr(axes, f"{name}axis"), getattr(axes, f"get_{name}lim")()
        steps = (
            (1,)
            if high / low > 200
            else (1, 3)
            if high / low > 12
            else (1, 2, 5)
            if high / low > 5
            else (1, 1.5, 2, 3, 5, 7)
        )
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=12))
        axis.set_major_formatter(SHORT)
        axis.set_minor_locator(ticker.NullLocator())


def render(figure: Figure, formats: Sequence[str] = FORMATS) -> dict[str, bytes]:
    """The figure with one legend for all its panels. A PNG has few colours, to keep a report small."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = min(len(entries), 130 // (max(map(len, entries)) + 8) or 1)
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
    files = {form: io.BytesIO() for form in formats}
    for form, file in files.items():
        figure.savefig(file, format=form, dpi=110, metadata=_METADATA.get(form))
        figure.set_layout_engine("none")  # it is laid out now, which is most of the work
    if "png" in files:
        image, files["png"] = Image.open(files["png"]).convert("RGB"), io.BytesIO()
        image.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(
            files["png"], "png", optimize=True
        )
    return {form: file.getvalue() for form, file in files.items()}
