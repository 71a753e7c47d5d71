"""The report of a sweep."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from .. import fits
from ..asymptotics.verdicts import FEWEST_SIZES, LEAST_SPAN, as_text
from ..formulas.bounds import far_above_their_bounds
from ..pages import style
from ..pages.page import Page, csv_link, literal
from .points import Method, Point

_COLUMNS = 4  # of panels
_MOST_LINES = 4  # in one panel
_MOST_BARS = 30
_MOST_NAMED = 16  # points in the figure of scores
# Each measure's factor, and the unit after it.
_UNITS = {"flops": (1, "flops"), "seconds": (1000, "milliseconds"), "memory_bytes": (1e-6, "MB from main memory")}
_IN_BARS = ("flops", "seconds")
_SHOWN_OPTIONS = ("kind", "state_dim", "hidden", "schedule", "dtype", "backend", "tol", "max_iter")


def _labels(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """For each row, its values in these columns, as in "kind = linear, nodes = 100"."""
    labels = []
    for values in table[names].to_numpy(object):
        pairs = zip(names, values, strict=True)
        labels.append(", ".join(f"{name} = {fits.plain(value)}" for name, value in pairs))
    return labels


def _describe_work(method: Method) -> str:
    if method.inference:
        return "one prediction"
    if method.epochs == 1:
        return "one epoch from a cold start"
    return f"the mean of {method.epochs} epochs"


def _describe_graphs(point: Point) -> str:
    if point.data:
        return "the given data"
    if "family" in point.values:
        return "the families' graphs"
    return f"{point.shape.family or 'random'} graphs"


def _describe_range(sizes: pd.Series) -> str:
    least, most = sizes.min(), sizes.max()
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _summary(point: Point, table: pd.DataFrame) -> str:
    """A paragraph on what was measured, and how."""
    options = point.model.options
    method = point.method
    sizes = f"{_describe_range(table['N'])} nodes and {_describe_range(table['E'])} arcs"
    fixed = ", ".join(f"{name} = {getattr(options, name)}" for name in _SHOWN_OPTIONS if name not in point.values)
    sentences = [
        f"Each point is {_describe_work(method)} on {_describe_graphs(point)}, with {sizes}.",
        f"Fixed: {fixed}.",
    ]
    if options.tol == 0 and "tol" not in point.values:
        sentences.append("With tol = 0, both loops take exactly max_iter steps.")
    if method.offending:
        sentences.append(f"μ is lowered until {method.offending:.0%} of the nodes exceed it.")
    elif not method.inference and not table["t_r"].any():
        sentences.append("No node is above μ, so the penalty gradient has no work; `offending` gives it some.")
    if (table["flops_source"] == "counted").all():
        sentences.append("Flops and bytes were counted as the kernels ran.")
    else:
        sentences.append("Flops on CUDA are the closed form.")
    if method.cache:
        sentences.append(method.cache.description())
    return " ".join(sentences)


def _draw_instruction(ax: Axes, means: pd.DataFrame, instruction: str, lines: list[str], measure: str) -> None:
    """Draw one instruction's measure against the size, and beside its flops their bound."""
    factor, _ = _UNITS[measure]
    for k, line in enumerate(lines):
        rows = means[(means["instruction"] == instruction) & (means["line"] == line)]
        ax.plot(rows["size"], factor * rows[measure], color=style.colour(instruction), **style.line(k))
        has_bound = rows["bound"] > 0
        if measure == "flops" and has_bound.any():
            ax.plot(
                rows["size"],
                rows["bound"].where(has_bound),
                label="Table 5.2's cell, without a constant",
                **style.BOUND,
            )
    style.logarithmic(ax)


def _add_growth(page: Page, table: pd.DataFrame, variable: str, others: list[str], measure: str) -> None:
    """Add a panel for each instruction, with a line for each of a few combinations of the other variables."""
    means = fits.totals(table.assign(size=fits.sizes_of(table, variable)), [*others, "size"])
    means = means[(means[measure] > 0) & (means["size"] > 0)].sort_values("size", kind="stable")
    if means.empty:
        return
    means["line"] = _labels(means, others)
    all_lines = list(means["line"].unique())
    lines = all_lines[:_MOST_LINES]
    measured = set(means["instruction"])
    instructions = [name for name in [*table["instruction"].unique(), fits.TOTAL] if name in measured]

    _, unit = _UNITS[measure]
    caption = f"Each instruction's {unit} against {variable}, on logarithmic axes."
    if measure == "flops":
        caption += " A line that is parallel to its dashed cell grows as the paper says."
    if len(all_lines) > _MOST_LINES:
        caption += f" It shows {_MOST_LINES} of the {len(all_lines)} combinations of the other variables."

    with style.panels(math.ceil(len(instructions) / _COLUMNS), _COLUMNS, height=2.0) as (figure, axes):
        for ax, instruction in zip(axes, instructions, strict=False):
            _draw_instruction(ax, means, instruction, lines, measure)
            ax.set(title=instruction, xlabel=variable)
        for ax in axes[::_COLUMNS]:
            ax.set(ylabel=unit)
        for ax in axes[len(instructions) :]:
            ax.set_visible(False)
        if others:
            for k, line in enumerate(lines):
                axes[0].plot([], [], color=style.GREY, label=line, **style.line(k))  # only for the legend
        page.figure(f"{measure}-{variable}", figure, caption, "sweep")


def _add_shares(page: Page, table: pd.DataFrame, variables: list[str]) -> None:
    """Add a bar for each point, split by instruction."""
    means = fits.totals(table, variables)
    means["point"] = _labels(means, variables)
    means = means[means["instruction"] != fits.TOTAL]
    bars = {}
    for measure in _IN_BARS:
        by_instruction = means.pivot_table(measure, index="point", columns="instruction", sort=False)
        bars[measure] = by_instruction.fillna(0).head(_MOST_BARS)
    parts = style.largest_parts(pd.concat(bars))
    with style.panels(1, 2, height=1.2 + 0.28 * len(bars["flops"]), sharey=True) as (figure, axes):
        for ax, measure in zip(axes, _IN_BARS, strict=True):
            factor, unit = _UNITS[measure]
            style.stacked_bars(ax, factor * parts.loc[measure])
            ax.set(xlabel=unit)
        axes[0].invert_yaxis()
        page.figure("points", figure, "The flops and the time of each point, split by instruction.", "sweep")


def _point_texts(table: pd.DataFrame, variables: list[str]) -> pd.DataFrame:
    """The cost of an epoch at each point, as text."""
    epochs = fits.whole_epochs(table, variables)
    texts = epochs[variables].map(fits.plain)
    texts["flops"] = epochs["flops"].map("{:,.0f}".format)
    texts["bytes"] = epochs["bytes"].map("{:,.0f}".format)
    if "memory_bytes" in epochs:
        texts["memory_bytes"] = epochs["memory_bytes"].map("{:,.0f}".format)
    texts["ms"] = (1000 * epochs["seconds"]).map("{:.3f}".format)
    return texts


def _draw_scores(ax: Axes, scores: pd.DataFrame, variables: list[str], part: str) -> None:
    """Draw one part's score against the flops, with a staircase through the points of the front."""
    column = f"{part}_score"
    front = scores[scores["pareto"]].sort_values("inference_flops")
    others = scores[~scores["pareto"]]
    ax.plot(others["inference_flops"], others[column], "o", color=style.GREY, fillstyle="none", label="other points")
    label = "the front, chosen on the validation part"
    ax.step(front["inference_flops"], front[column], "o-", where="post", color=style.colour("transition"), label=label)
    named = scores if len(scores) <= _MOST_NAMED else front
    for values, flops, score in zip(
        named[variables].to_numpy(object), named["inference_flops"], named[column], strict=True
    ):
        name = ", ".join(map(str, map(fits.plain, values)))
        ax.annotate(name, (flops, score), xytext=(4, -10), textcoords="offset points", fontsize=8)
    ax.margins(0.12)
    ax.set(xlabel="flops of one prediction", ylabel=f"{part} {scores['measure'].iloc[0]}")
    if scores["inference_flops"].notna().any():
        style.logarithmic(ax, "x")


def _add_scores(page: Page, scores: pd.DataFrame, variables: list[str]) -> None:
    page.add("## Score against flops")
    caption = (
        f"Each point's score against its counted flops, labelled with {literal(' and '.join(variables))}. No other "
        "point is both cheaper and better on the validation part than one on the front."
    )
    with style.panels(1, 2, height=3.4) as (figure, axes):
        for ax, part in zip(axes, ("validation", "test"), strict=True):
            _draw_scores(ax, scores, variables, part)
        page.figure("scores", figure, caption, "scores")
    figures = scores.drop(columns=[*variables, "pareto", "measure", "warned"]).map("{:.4g}".format).replace("nan", "")
    marks = scores[["pareto", "warned"]].map(lambda is_so: "yes" if is_so else "")
    page.table("scores", pd.concat([scores[variables].map(fits.plain), figures, marks], axis=1))
    if scores["warned"].any():
        page.add("Where a point is `warned`, a loop reached `max_iter` before `tol`, or training was unstable.")


def write_sweep_page(
    folder: Path,
    table: pd.DataFrame,
    exponents: pd.DataFrame,
    verdicts: pd.DataFrame,
    point: Point,
    scores: pd.DataFrame | None = None,
) -> None:
    """Write the report of a sweep. `point` is any of its points, and shows what they have in common."""
    variables = list(point.values)
    page = Page(f"Cost against {' and '.join(variables)}")
    if scores is not None:
        _add_scores(page, scores, variables)
        page.add("## What was profiled")
    page.add(literal(_summary(point, table)).replace(r"\`", "`"))
    page.add(
        "## Table 5.2",
        "A cell holds if flops ÷ bound levels off or falls as each size grows, and fails if it keeps rising. A verdict "
        f"needs {FEWEST_SIZES} sizes that span a factor of {LEAST_SPAN}. Data: {csv_link('verdicts')}.",
        *(f"> {literal(note)}" for note in far_above_their_bounds(table)),
    )
    page.table("verdicts", as_text(verdicts))
    if len(exponents):
        page.add(
            "## Exponents",
            f"A cost that grows as size^k has the exponent k. Each is fitted to the {fits.TAIL} largest sizes, and "
            "comes with half its 95% interval where there are more than two points. The interval shows scatter and "
            "curvature, not what larger sizes would do. `bound` is the exponent of Table 5.2's cell. Data: "
            f"{csv_link('exponents')}.",
        )
        page.table("exponents", fits.exponent_texts(exponents))
    for variable in variables:
        if fits.sizes_of(table, variable) is None:
            continue
        others = [name for name in variables if name != variable]
        page.add(f"## Against {literal(variable)}")
        for measure in _UNITS:
            if measure in table:
                _add_growth(page, table, variable, others, measure)
    page.add("## Each point", "Bytes are the loads and stores in the kernels' source, not DRAM traffic.")
    page.table("points", _point_texts(table, variables))
    _add_shares(page, table, variables)
    page.write(folder)
