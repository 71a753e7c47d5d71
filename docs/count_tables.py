"""Write the column "Exact flops" of the guides' tables from `formula`. Run `python -m docs.count_tables`.

A row's first cell names an instruction and, after a comma, any variant of the model: "`transition`, linear".
"""

import functools
import re
from pathlib import Path
from typing import Any

from gnn_numba import GNN
from gnn_numba.instrumentation import Formulas, formula
from gnn_numba.instrumentation.symbolic.notation import TEXT
from gnn_numba.training.optimizers import OPTIMIZERS

DOCS = Path(__file__).parent
PAGES = {"instructions.md": "table", "schedules.md": "factored"}
"""The schedule that each page's counts are for."""
_KINDS = {"table": ("nonlinear", "positional", "linear"), "factored": ("nonlinear",)}
_OPTIONS: dict[str, dict[str, Any]] = {"cross-entropy": {"loss": "cross_entropy"}, "tol = 0": {"tol": 0}}
_TABLE_OF_COUNTS = re.compile(r"(?m)(^\|.*\| Exact flops \|\n\|[-|]+\n)((?:\|.*\n)+)")
_TABLE_OF_SYMBOLS = re.compile(r"(?m)^\| Symbol \| Meaning \|\n((?:\|.*\n)+)")
_ROW = re.compile(r"(?P<kept>\| `(?P<instruction>\w+)`(?:, (?P<variant>[^|]+))? \|(?:.*\|)?)[^|]*\|")


@functools.cache
def _formulas(schedule: str, kind: str, variant: str | None) -> Formulas:
    model = GNN(kind, schedule=schedule, **_OPTIONS.get(variant or "", {}))
    return formula(model, optimizer=variant if variant in OPTIMIZERS else "rprop")


def _cost(schedule: str, instruction: str, variant: str | None) -> Any:
    """The count of a row. One that names no kind of model must suit every kind that has the instruction."""
    kinds = _KINDS[schedule]
    if variant in kinds:
        models = [_formulas(schedule, variant, None)]
    elif variant is None:
        models = [_formulas(schedule, kind, None) for kind in kinds]
    elif variant in _OPTIONS or variant in OPTIMIZERS:
        models = [_formulas(schedule, "nonlinear", variant)]
    else:
        raise ValueError(f"the row of {instruction} names the unknown variant {variant!r}")
    costs = {model.abbreviated[instruction] for model in models if instruction in model}
    if len(costs) != 1:
        raise ValueError(f"{instruction} has {len(costs)} different counts in the {schedule} schedule, for one row")
    return costs.pop()


def _symbols_explained(page: str) -> set[str]:
    """The names in the first column of the page's table of symbols."""
    rows = "".join(_TABLE_OF_SYMBOLS.findall(page)).splitlines()
    return {name.strip() for row in rows for name in row.split("|")[1].split(",")}


def with_counts(page: str, schedule: str) -> str:
    """The text of a page, with its counts brought up to date."""

    def row_with_count(row: str) -> str:
        cells = _ROW.fullmatch(row)
        if cells is None:
            raise ValueError(f"this row does not start with an instruction: {row}")
        cost = _cost(schedule, cells["instruction"], cells["variant"])
        unexplained = {symbol.name for symbol in cost.free_symbols} - _symbols_explained(page)
        if unexplained:
            raise ValueError(f"the page's table of symbols lacks {', '.join(sorted(unexplained))}")
        return f"{cells['kept']} {TEXT.write(cost)} |\n"

    def table_with_counts(table: re.Match[str]) -> str:
        header, rows = table.groups()
        return header + "".join(map(row_with_count, rows.splitlines()))

    return _TABLE_OF_COUNTS.sub(table_with_counts, page)


def main() -> None:
    for name, schedule in PAGES.items():
        path = DOCS / name
        path.write_text(with_counts(path.read_text(encoding="utf-8"), schedule), encoding="utf-8")


if __name__ == "__main__":
    main()
