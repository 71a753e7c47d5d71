"""`gnn-numba profile`: Table 5.2, filled in with figures measured on a graph."""

from argparse import Namespace

import numpy as np
import pandas as pd

from gnn_numba import Dataset, Graph
from gnn_numba.engine.diagnosis import Diagnosis
from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.formulas.bounds import far_above_their_bounds
from gnn_numba.instrumentation.pages.folders import check_report_folder, write_csv
from gnn_numba.instrumentation.workloads import made_up_targets
from gnn_numba.model import snapshot_of
from gnn_numba.options import Options

from ..runner import machine
from . import common


def _write_page(
    args: Namespace, summary: str, table: pd.DataFrame, filled: pd.DataFrame, dataset: Dataset, diagnosis: Diagnosis
) -> None:
    """Write profile.csv from the `table`, and a report of one page that shows Table 5.2 as it was `filled` in."""
    from gnn_numba.instrumentation.pages import style
    from gnn_numba.instrumentation.pages.page import Page, literal

    write_csv(args.out / "profile.csv", table, digits=None)
    page = Page(f"Table 5.2 measured on {args.data.resolve().name}")
    page.add(literal(summary))
    page.table("profile", filled)

    means = table.groupby("instruction", sort=False)[["flops", "bound", "seconds"]].mean()
    means = means[::-1]  # the first instruction goes on top
    heights = np.arange(len(means))
    colours = [style.colour(name) for name in means.index]
    positive = means.where(means > 0)  # a logarithmic axis has no zero
    caption = (
        "Each instruction's flops beside its bound, and its time. A bound holds up to a constant: about 2 for a "
        "forward pass, 5 for a gradient."
    )
    with style.panels(1, 2, height=3.6, sharey=True) as (figure, (left, right)):
        left.scatter(positive["flops"], heights, c=colours, zorder=3)
        left.plot(positive["bound"], heights, "k|", markersize=12, label="Table 5.2's bound")
        left.set(xlabel="flops", yticks=heights, yticklabels=means.index)
        style.logarithmic(left, "x")
        right.barh(heights, 1000 * means["seconds"].fillna(0), color=colours)
        right.set(xlabel="milliseconds")
        page.figure("profile", figure, caption, "profile")

    page.add(
        "## Convergence with the weights at the start",
        f"From a cold start: {diagnosis.status} after {diagnosis.itf} steps. ‖A‖₁ = {diagnosis.jacobian_norm:.3g}, "
        f"and the spectral radius is {diagnosis.spectral_radius:.3g}. These nodes have the largest column norms:",
    )
    page.table("worst-nodes", diagnosis.worst_nodes.head(5).astype({"node": str, "column_norm": float}).round(4))
    page.add("## What was read")
    counts = ", ".join(f"{label.replace('_', ' ')}: {count:,}" for label, count in dataset.counts().items())
    page.bullets([literal(line) for line in (counts, *dataset.notes)])
    facts = ", ".join(f"{label} {value}" for label, value in machine().items())
    page.add(literal(f"Machine: {facts}."))
    page.write(args.out)


def _cell_text(instruction: str, kind: str) -> str:
    cell = INSTRUCTIONS[instruction].cells.get(kind)
    return cell.text if cell else "-"


def filled_table(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Table 5.2 with the means over the epochs, as text."""
    means = table.groupby("instruction", sort=False).mean(numeric_only=True)
    means["bytes"] = means["bytes_read"] + means["bytes_written"]
    columns = {
        "instruction": means.index,
        "Table 5.2": [_cell_text(name, kind) for name in means.index],
        "executions": common.formatted(means["executions"], ".3g"),
        **{name: common.formatted(means[name], ",.0f") for name in ("flops", "activations", "bytes", "bound")},
        **({"from memory": common.formatted(means["memory_bytes"], ",.0f")} if "memory_bytes" in means else {}),
        "flops/bound": common.formatted(means["flops"] / means["bound"], ".2f"),
        "ms": common.formatted(1000 * means["seconds"], ".3f"),
        "time": common.formatted(means["seconds"] / means["seconds"].sum(), ".0%"),
    }
    return pd.DataFrame(columns)


def _summary(options: Options, graph: Graph, table: pd.DataFrame, inference: bool) -> str:
    """What was measured, and where the figures come from."""
    subject = (
        f"The {options.kind} model on {graph.num_nodes:,} nodes and {graph.num_arcs:,} arcs: s = {options.state_dim}, "
        f"hidden = {list(options.hidden)}, {options.dtype}, {table['schedule'][0]} schedule, {options.backend}."
    )
    if inference:
        work = "One prediction."
    else:
        work = f"Means over {table['epoch'].max()} epochs, with t_R = {table['t_r'].mean():.3g}."
        if not table["t_r"].any() and options.kind != "linear":
            work += " To test the penalty's cell, some node must exceed μ: give more --epochs, or a trained --model."
    if options.backend == "cpu":
        relation = "equal" if table["flops"].equals(table["predicted_flops"]) else "DIFFER FROM"
        flops = f"Flops were counted from the kernels as they ran, and {relation} the closed form."
    else:
        flops = "Flops come from the closed form, which equals the counts of the compiled kernels on an emulator."
    is_timed = table["seconds"].notna().all()
    times = "Compilation is not in the times." if is_timed else "The CUDA simulator gives no times."
    return "\n".join([subject, f"{work} {flops} {times}", *far_above_their_bounds(table)])


def run(args: Namespace) -> None:
    if args.out:
        check_report_folder(args.out, "profile", "predicted_flops")
    saved = common.saved_model(args) if args.model else None
    model, dataset, graph = common.model_and_data(args, saved)
    options = model.options
    y = known = None
    if not (args.inference and args.model):
        y, known = common.targets_for(model, dataset)
    if y is None and not args.inference:
        y = made_up_targets(snapshot_of(model), graph)
        dataset.notes.append("the data has no targets for this model, so random ones are made up")
    elif y is not None and args.inference:
        model.fit(graph, y, known, epochs=0)  # for the number of outputs
    common.show_notes(args, dataset)
    table = profile(model, graph, y, args.epochs, train=known, inference=args.inference, cache=args.cache)
    summary = _summary(options, graph, table, args.inference)
    if args.cache:
        summary += f" {args.cache.description()}"
    filled = filled_table(table, options.kind)
    result = {"summary": summary, "rows": table.to_dict("records")}
    common.emit(args, result, f"{summary}\n\n{filled.to_string(index=False)}")
    if args.out:
        _write_page(args, summary, table, filled, dataset, model.diagnose(graph))
        common.note(args, f"wrote {args.out / 'report.html'}")
