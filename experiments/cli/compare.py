"""`gnn-numba compare`: the costs of two runs, instruction by instruction."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from gnn_numba import InputError
from gnn_numba.instrumentation import compare
from gnn_numba.instrumentation.fits import MEASURES
from gnn_numba.instrumentation.pages.folders import check_report_folder, write_csv

from . import common

_UNITS = {"flops": ("flops", 1, ",.0f"), "bytes": ("bytes", 1, ",.0f"), "seconds": ("ms", 1000, ".3f")}
"""For each measure: the unit in which it is printed, the factor to that unit, and its format."""


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """The comparison as text."""
    columns = {"instruction": table["instruction"]}
    for measure, (unit, factor, spec) in _UNITS.items():
        columns[f"{unit} A"] = common.formatted(factor * table[f"{measure}_a"], spec)
        columns[f"{unit} B"] = common.formatted(factor * table[f"{measure}_b"], spec)
        columns[f"{unit} B/A"] = common.formatted(table[f"{measure}_ratio"], ".2f")
    return pd.DataFrame(columns)


def _write_page(folder: Path, table: pd.DataFrame, summary: str) -> None:
    from gnn_numba.instrumentation.pages import style
    from gnn_numba.instrumentation.pages.page import Page, literal

    write_csv(folder / "comparison.csv", table, None)
    page = Page("Two runs, instruction by instruction")
    page.add(literal(summary))
    page.table("comparison", _shown(table))
    names = table["instruction"].astype(str)
    colours = [style.colour(name) for name in names]
    with style.panels(1, 3, 3.6, sharey=True, sharex=True) as (figure, axes):
        for ax, measure in zip(axes, MEASURES, strict=True):
            ratios = table[f"{measure}_ratio"]
            lengths = ratios.where(ratios > 0).fillna(1) - 1  # no bar where a logarithmic axis has no place
            ax.axvline(1, label="no change", **style.BOUND)
            ax.barh(names, lengths, left=1, color=colours)
            ax.set(xlabel=f"{measure}, B ÷ A")
        axes[0].invert_yaxis()
        for ax in axes:
            style.logarithmic(ax, "x")
        caption = "Each instruction's cost in B ÷ that in A. A bar to the left is a saving."
        page.figure("comparison", figure, caption, "comparison")
    page.write(folder)


def run(args: Namespace) -> None:
    table = compare(args.a, args.b)
    summary = (
        f"A is {args.a}, and B is {args.b}. The figures are those of one epoch, summed over the {table['points'][0]} "
        "point(s) that both measured. Counts are exact, but times from two runs differ with the machine's load."
    )
    if args.out:
        if args.out.resolve() in (args.a.resolve(), args.b.resolve()):
            raise InputError(f"writing to {args.out} would overwrite its own report: choose another --out")
        check_report_folder(args.out, "comparison", "flops_ratio")
        _write_page(args.out, table, summary)
        common.note(args, f"wrote {args.out / 'report.html'}")
    result = {"summary": summary, "rows": table.to_dict("records")}
    common.emit(args, result, f"{summary}\n\n{_shown(table).to_string(index=False)}")
