"""The report of `complexity`."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from ..pages import style
from ..pages.folders import write_csv
from ..pages.page import Page, csv_link, literal
from .verdicts import LEAST_SPAN, as_text

_COLUMNS = 3  # of panels


def _draw_count(ax: Axes, rows: pd.DataFrame, size: str, others: list[str], measure: str) -> None:
    """The count against one size, with the others at their largest, and the bound drawn through its first point."""
    line = rows[(rows[others] == rows[others].max()).all(axis=1)]
    ax.plot(line[size], line[measure].where(line[measure] > 0), "o-", color=style.BLUE, label="counted")
    if line["ratio"].iloc[0] > 0:
        ax.plot(line[size], line["bound"] * line["ratio"].iloc[0], label="the bound, scaled", **style.BOUND)
        style.logarithmic(ax)
    ax.set(ylabel=measure)


def _draw_ratio(ax: Axes, rows: pd.DataFrame, size: str, others: list[str], measure: str) -> None:
    """Count ÷ bound against one size, with a line for each setting of the others."""
    for _, line in rows.groupby(others) if others else [((), rows)]:
        ax.plot(line[size], line["ratio"], "o-", color=style.BLUE, alpha=0.7)
    ax.set(ylabel=f"{measure} ÷ bound", ylim=(0, 1.1 * rows["ratio"].max() or 1))
    style.logarithmic(ax, "x")


def write_page(
    folder: Path, name: str, table: pd.DataFrame, verdicts: pd.DataFrame, sizes: Sequence[str], measure: str
) -> None:
    """Write the tables and the report on the function of this name."""
    write_csv(folder / "complexity.csv", table, None)
    write_csv(folder / "verdicts.csv", verdicts)
    page = Page(f"The {measure} of {name} against its bounds")
    ranges = "; ".join(f"{size} from {table[size].min():,} to {table[size].max():,}" for size in sizes)
    page.add(
        f"The counts come from executing the code, with {literal(ranges)}. A bound **holds** if count ÷ bound levels "
        "off or falls at the largest sizes, and **fails** if it keeps rising, be it only as a logarithm does. It is "
        f"**inconclusive** between the two, or if the sizes span less than a factor of {LEAST_SPAN}. A verdict says "
        f"nothing of other inputs or of far larger sizes. In a sum each term has its own constant, so the ratio may "
        f"move between those though the bound holds. Data: {csv_link('verdicts')}."
    )
    page.table("verdicts", as_text(verdicts))
    for number, size in enumerate(sizes, 1):
        others = [other for other in sizes if other != size]
        page.add(f"## Against {literal(size)}")
        fixed = f" {literal(', '.join(others))}" if others else ""
        captions = {
            "count": f"Each count beside its bound, on logarithmic axes{fixed and f', at the largest{fixed}'}.",
            "ratio": f"Count ÷ bound{fixed and f', with a line for each{fixed}'}. It is flat where a bound is tight.",
        }
        for kind, draw in (("count", _draw_count), ("ratio", _draw_ratio)):
            columns = min(_COLUMNS, len(verdicts))
            with style.panels(math.ceil(len(verdicts) / columns), columns, height=2.4) as (figure, axes):
                for ax, row in zip(axes, verdicts.itertuples(), strict=False):
                    draw(ax, table[table["function"] == row.function], size, others, measure)
                    ax.set(title=f"{row.function}: {row.bound}", xlabel=size)
                for ax in axes[len(verdicts) :]:
                    ax.set_visible(False)
                page.figure(f"{kind}-{number}", figure, captions[kind], "complexity")
    page.write(folder)
