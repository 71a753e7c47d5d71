"""One look for every figure.

Each instruction has the same colour in every figure. Other series are told apart by marker, line style and grey.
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
from matplotlib.text import Text
from PIL import Image

from gnn_numba.engine.instructions import INSTRUCTIONS

from . import notation

GREY = "#666666"
BLUE = "#0072B2"
FORMATS = ("png", "svg", "pdf")
BOUND: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.1}
"""How a bound, or another line for reference, is drawn."""

_LINE_STYLES: tuple[dict[str, Any], ...] = (
    {"marker": "o", "linestyle": "-", "fillstyle": "full"},
    {"marker": "s", "linestyle": ":", "fillstyle": "none"},
    {"marker": "^", "linestyle": "-.", "fillstyle": "full"},
    {"marker": "D", "linestyle": (0, (5, 1)), "fillstyle": "none"},
)
_MODEL_STYLES = {
    "nonlinear": {"color": "#1B2A49", "marker": "o"},
    "linear": {"color": "#8C510A", "marker": "s"},
    "positional": {"color": "#7B68EE", "marker": "^"},
    "factored": {"color": "#35978F", "marker": "D"},
    "baseline": {"color": "#999999", "marker": "x"},
}
_NAMED_PARTS = 6  # how many instructions a stacked chart shows by name
_LEGEND_WIDTH = 130  # in characters
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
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
    """The colour of an instruction. "others" is pale grey, and any other name, such as "total", is dark grey."""
    if instruction in INSTRUCTIONS:
        return INSTRUCTIONS[instruction].colour
    return "#d4d4d4" if instruction == "others" else "#444444"


def line(k: int) -> dict[str, Any]:
    """Arguments of `plot` for the k-th of up to four lines that share a colour."""
    return dict(_LINE_STYLES[k])


def model(name: str) -> dict[str, Any]:
    """Arguments of `plot` for a model: its colour, marker and label."""
    return _MODEL_STYLES[name] | {"label": name}


def largest_parts(parts: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns (instructions) with the largest mean shares, and sum the rest as "others"."""
    shares = parts.div(parts.sum(axis=1), axis=0).mean()
    largest = shares.nlargest(_NAMED_PARTS).index
    named = [name for name in parts if name in largest]
    if len(named) == parts.shape[1]:
        return parts[named]
    return parts[named].assign(others=parts.drop(columns=named).sum(axis=1))


def stacked_bars(ax: Axes, parts: pd.DataFrame) -> None:
    """Draw a horizontal bar for each row, split by column (instruction)."""
    labels = parts.index.astype(str)
    left = 0.0
    for name, values in parts.items():
        ax.barh(labels, values, left=left, color=colour(name), edgecolor="white", linewidth=0.5, label=name)
        left += values
    ax.xaxis.set_major_formatter(SHORT_NUMBERS)
    ax.grid(False, axis="y")


class _ShownFigure(Figure):
    """A figure that a notebook shows, although pyplot has not made it."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


@contextmanager
def panels(rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any) -> Iterator[tuple[Figure, np.ndarray]]:
    """Make a figure of the page's width, and yield it with its axes as a flat array.

    `height` is that of one row, in inches, and `options` go to `Figure.subplots`. The style holds within the block.
    """
    with matplotlib.rc_context(_RC):
        figure = _ShownFigure((10, height * rows + 0.4), layout="constrained")
        yield figure, np.ravel(figure.subplots(rows, columns, **options))


def _short_number(value: float, _position: object = None) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * size:  # which rounds to 1
            return f"{value / size:.3g}{letter}"
    return f"{value:.3g}"


SHORT_NUMBERS = ticker.FuncFormatter(_short_number)
"""Labels ticks as 20k or 1.5M."""


def _ticks_in_a_decade(low: float, high: float) -> tuple[float, ...]:
    """The shorter a logarithmic axis is, the more ticks each decade needs."""
    ratio = high / low
    if ratio > 200:
        return (1,)
    if ratio > 12:
        return (1, 3)
    if ratio > 5:
        return (1, 2, 5)
    return (1, 1.5, 2, 3, 5, 7)


def logarithmic(ax: Axes, which: str = "xy") -> None:
    """Make the axes in `which` logarithmic, with plain numbers at the ticks. Call this after plotting."""
    for name in which:
        if name == "x":
            ax.set_xscale("log")
            limits = ax.get_xlim()
        else:
            ax.set_yscale("log")
            limits = ax.get_ylim()
        axis = ax.xaxis if name == "x" else ax.yaxis
        axis.set_major_locator(ticker.LogLocator(subs=_ticks_in_a_decade(*limits), numticks=12))
        axis.set_major_formatter(SHORT_NUMBERS)
        axis.set_minor_locator(ticker.NullLocator())


def _add_legend(figure: Figure) -> None:
    """Put one legend above all the panels, with each label once."""
    entries = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(dict(zip(labels, handles, strict=True)))
    if not entries:
        return
    entry_width = max(map(len, entries)) + 8
    columns = min(len(entries), max(1, _LEGEND_WIDTH // entry_width))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def finish(figure: Figure) -> None:
    """Give the figure its legend, and typeset the paper's symbols in its text."""
    if not figure.legends:
        _add_legend(figure)
    for text in figure.findobj(Text):
        written = text.get_text()
        if "$" not in written and notation.SUBSCRIPTED.search(written):  # a user's dollar sign must not start a formula
            text.set(text=notation.as_math(written), parse_math=True)


def _with_few_colours(png: bytes) -> bytes:
    """The picture in 128 colours, which keeps a report small."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image = image.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    file = io.BytesIO()
    image.save(file, "png", optimize=True)
    return file.getvalue()


def render(figure: Figure, formats: Sequence[str] = FORMATS) -> dict[str, bytes]:
    """`finish` the figure, and return the content of a file in each format."""
    finish(figure)
    contents = {}
    for suffix in formats:
        file = io.BytesIO()
        figure.savefig(file, format=suffix, dpi=110, metadata=_METADATA.get(suffix))
        figure.set_layout_engine("none")  # the layout is most of the work, and the next format can use it again
        contents[suffix] = file.getvalue()
    if "png" in contents:
        contents["png"] = _with_few_colours(contents["png"])
    return contents
