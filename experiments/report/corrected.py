"""Table 5.2 as the paper has it and as the measurements support it, each with its constants."""

from collections.abc import Callable

import pandas as pd

from gnn_numba.engine.instructions import INSTRUCTIONS, TABLE, Cell
from gnn_numba.instrumentation.pages.page import Page, csv_link

from . import analysis, rules
from .verdicts import INCONCLUSIVE, every

_COLUMN_NORMS = Cell("s²E + 3sN", lambda v: v.s**2 * v.E + 3 * v.s * v.N)
_RESIDUAL = Cell("sN", lambda v: v.s * v.N)
_CORRECTIONS = {
    ("positional", "jacobian"): Cell("N·(M·s²hi + C_f)", lambda v: v.N * (v.M * v.s**2 * v.hi + v.C)),
    ("nonlinear", "jacobian"): Cell("E·(s²hi + C_h)", lambda v: v.E * (v.s**2 * v.hi + v.C)),
    ("positional", "penalty_gradient"): Cell("E_R·(s²hi + C_f)", lambda v: v.E_R * (v.s**2 * v.hi + v.C)),
    ("nonlinear", "penalty_gradient"): Cell("E_R·(s²hi + C_h)", lambda v: v.E_R * (v.s**2 * v.hi + v.C)),
    ("positional", "column_norms"): _COLUMN_NORMS,
    ("nonlinear", "column_norms"): _COLUMN_NORMS,
    ("positional", "residual"): _RESIDUAL,
    ("nonlinear", "residual"): _RESIDUAL,
    ("linear", "residual"): _RESIDUAL,
}


def _with_corrected_bounds(scaling: pd.DataFrame) -> pd.DataFrame:
    """The sweeps, with our bounds in the place of the paper's where those differ."""
    rows = scaling.assign(E_R=scaling["offending_arcs"])
    for (model, name), bound in _CORRECTIONS.items():
        chosen = (rows["model"] == model) & (rows["instruction"] == name)
        rows.loc[chosen, "bound"] = bound.value(rows[chosen]) * rows.loc[chosen, "executions"]
    return rows


def cell_texts(cells: pd.DataFrame, bound: Callable[[str, str], Cell]) -> pd.Series:
    """For each model and instruction, its `bound` times the range of its `ratio`, as in "2.1–2.5 × s²E"."""
    texts = {}
    for key, ratios in cells.groupby(["model", "instruction"])["ratio"]:
        low, high = (f"{value:.1f}" if value < 10 else f"{value:.0f}" for value in (ratios.min(), ratios.max()))
        constant = low if low == high else f"{low}–{high}"
        text = bound(*key).text
        is_sum = "+" in text.partition("(")[0]
        texts[key] = f"{constant} × ({text})" if is_sum else f"{constant} × {text}"
    return pd.Series(texts).rename_axis(["model", "instruction"])


def by_instruction(texts: pd.Series) -> pd.DataFrame:
    """Texts that are indexed by model and instruction, laid out as Table 5.2 is: a column for each model."""
    table = texts.unstack("model", fill_value="–")
    return table.filter(INSTRUCTIONS, axis=0).filter(analysis.TABLE_MODELS).rename_axis("instruction")


def _table_with_constants(scaling: pd.DataFrame, corrections: dict[tuple[str, str], Cell]) -> pd.DataFrame:
    """Table 5.2 as text, with the measured range of flops ÷ bound and the verdict in each cell."""
    cells = analysis.cells(scaling)
    texts = cell_texts(cells, lambda model, name: corrections.get((model, name)) or TABLE[name].cells[model])
    verdicts = analysis.growth(cells).groupby(["model", "instruction"])["verdict"].agg(every)
    table = by_instruction(texts + ": " + verdicts.reindex(texts.index, fill_value=INCONCLUSIVE)).add_suffix(" model")
    rows = [INSTRUCTIONS[name] for name in table.index]
    equations = [row.equation + ("" if row.executions == "1" else f", {row.executions} times") for row in rows]
    table.insert(0, "instruction", equations)
    return table.assign(**{"our name": table.index})


def _source_of_flops(scaling: pd.DataFrame) -> str:
    if (scaling["flops_source"] != "counted").any():
        return "These sweeps ran on the CUDA backend: their flops come from the closed form, and were not counted."
    exact = (scaling["flops"] == scaling["predicted_flops"]).sum()
    return (
        f"Flops were counted from the kernels' own code as they ran, and {exact:,} of {len(scaling):,} counts equal "
        "their closed form."
    )


def add_measured_table(page: Page, scaling: pd.DataFrame) -> None:
    """Add the paper's bounds with their measured constants and their verdicts."""
    page.add(
        "The paper bounds the floating-point operations (flops) of each instruction of an epoch, on N nodes and E arcs "
        "with states of size s. C is a network's number of weights. Each cell gives **the measured constant × the "
        "paper's bound**, and whether that constant stays bounded as the sizes grow."
    )
    page.table("table-5.2", _table_with_constants(scaling, {}))
    page.add(
        f"{rules.cells_bound(scaling, list(scaling['sweep'].unique())).evidence} The constants are ranges over sweeps "
        f"of N, E, s and hi, up to {scaling['E'].max():,} arcs. {_source_of_flops(scaling)} The table is the paper's "
        "Table II, and Table 5.2 in Glisic and Lorenzo, *Artificial Intelligence and Quantum Computing for Advanced "
        f"Wireless Networks*. Data: {csv_link('scaling')}."
    )


def add_corrected_table(page: Page, scaling: pd.DataFrame) -> None:
    """Add the section with our bounds and their constants, and put them to the same test as the paper's."""
    ours = _with_corrected_bounds(scaling)
    check = rules.cells_bound(ours, sweeps=list(scaling["sweep"].unique()))
    page.add(
        "These are the bounds that we propose, in the same form. Only the first change mends a cell that fails:",
    )
    page.bullets(
        [
            "The penalty gradient is paid for each arc that leaves an offending node, not for each node.",
            "The Jacobian needs only the state columns of the first layer, so the labels' share of C is paid once, "
            "not s times.",
            "Finding the offending nodes (`column_norms`) and the stopping tests (`residual`) get rows.",
        ]
    )
    page.table("table-5.2-corrected", _table_with_constants(ours, _CORRECTIONS))
    page.add(
        f"Under the same test, this table **{check.verdict}**. {check.evidence} In both tables, two networks hide a "
        "size: C_f grows with M, and C_φ with s². The number of outputs is held at 1."
    )
