"""The figure of a trace."""

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from . import style

_LOOPS = {"forward": ("FORWARD: x", "transition"), "backward": ("BACKWARD: z", "adjoint")}


def plot_trace(table: pd.DataFrame) -> Figure:
    """Each loop's error and change, against the step and against the flops so far."""
    with style.panels(1, 2, sharey=True) as (figure, axes):
        for ax, column in zip(axes, ("step", "flops"), strict=True):
            for loop, rows in table.groupby("loop", sort=False):
                name, instruction = _LOOPS[loop]
                for k, measure in enumerate(("error", "change")):
                    heights = rows[measure].where(rows[measure] > 0)
                    look = style.line(k) | {"color": style.colour(instruction), "markevery": len(rows) // 30 + 1}
                    ax.plot(rows[column], heights, label=f"{name}, {measure}", **look)
        axes[0].set(xlabel="step", ylabel="share of the fixed point's size")
        axes[0].xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes[1].set(xlabel="flops so far")
        axes[1].xaxis.set_major_formatter(style.SHORT_NUMBERS)
        if (table["change"] > 0).any():
            style.logarithmic(axes[0], "y")
        style.finish(figure)
    return figure
