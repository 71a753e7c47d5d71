"""The report of `gnn-numba count`: the source, with each line's counts beside it."""

import html
import linecache
from pathlib import Path

import pandas as pd

from ..counter import Cost
from ..counter.tally import MEASURES
from . import style
from .folders import write_csv
from .page import Page, csv_link, literal

_WHOLE = 400  # a file of up to so many lines is shown whole
_SHORTENED = 10**5  # from here on a count is rounded, as in 1.5M, to leave room for the source
_HEADINGS = {"activations": "acti-<br>vations", "iterations": "itera-<br>tions", "allocations": "alloca-<br>tions"}
_HEADINGS["bytes_allocated"] = "their<br>bytes"
_CONTEXT = 4  # the lines around a counted one in a longer file


def _cell(count: int, total: int) -> str:
    """A count, on a shade that shows its share of the whole program's."""
    if not count:
        return "<td></td>"
    text = f"{count:,}" if count < _SHORTENED else style.SHORT_NUMBERS(count)
    return f'<td title="{count:,}" style="background: rgba(230, 159, 0, {0.7 * count / total:.2f})">{text}</td>'


def _listing(file: str, counts: pd.DataFrame, totals: pd.Series) -> str:
    """One file as a table in HTML. `counts` are indexed by the line."""
    source = dict(enumerate(linecache.getlines(file), 1))
    near = {line + offset for line in counts.index for offset in range(-_CONTEXT, _CONTEXT + 1)}
    shown = sorted({*counts.index, *(source if len(source) <= _WHOLE else near & source.keys())})
    names = "".join(f"<th>{_HEADINGS.get(name, name).replace('_', '<br>')}</th>" for name in totals.index)
    rows = [f"<tr>{names}<th>line</th><th></th></tr>"]
    for previous, line in zip([0, *shown], shown, strict=False):
        if line > previous + 1:
            rows.append(f'<tr><td colspan="{len(totals) + 1}">⋮</td><td></td></tr>')
        cells = [_cell(counts[name].get(line, 0), total) for name, total in totals.items()]
        text = html.escape(source.get(line, "").rstrip())
        rows.append(f"<tr>{''.join(cells)}<th>{line}</th><td>{text}</td></tr>")
    return '<table class="source">\n' + "\n".join(rows) + "\n</table>"


def _with_separators(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda value: value if isinstance(value, str) else f"{value:,}")


def write_source_page(folder: Path, name: str, cost: Cost) -> None:
    """Write lines.csv, functions.csv and the report on the program of this name."""
    write_csv(folder / "lines.csv", cost.by_line)
    write_csv(folder / "functions.csv", cost.by_function)
    totals = cost.by_line[list(MEASURES)].sum()
    page = Page(f"What {name} executed in compiled code")
    page.table("totals", _with_separators(totals.to_frame().T))
    page.add(
        f"NumPy and Python outside compiled code are not counted, and took {cost.share_outside:.0%} of the time. Bytes "
        "are the loads and stores of array elements as the source has them."
    )
    if len(cost.uncounted):
        page.add("> The counts lack these operations, whose cost is unknown. `declare` can give it.")
        page.table("uncounted", cost.uncounted)
    page.add("## Functions", f"Those that Python called, with their callees. Data: {csv_link('functions')}.")
    page.table("functions", _with_separators(cost.by_function))
    page.add("## Lines", f"The darker a count, the larger its share of the total. Data: {csv_link('lines')}.")
    for file, lines in cost.by_line.groupby("file"):
        page.add(f"### {literal(Path(file).name)}")
        page.add_html(_listing(file, lines.set_index("line"), totals[totals > 0]))
    page.write(folder)
