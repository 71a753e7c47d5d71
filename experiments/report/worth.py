"""What the fixed point scores for its flops, beside networks of a fixed depth."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from gnn_numba.engine.stopping import HORIZON
from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..ours import tasks
from ..ours.worth import FIXED_POINT, PEERS, STOPPED, UNROLLED
from .rules import listed
from .verdicts import Measurement, difference_of, outcome_of, spread_text

TIE = 1.0
"""A model is as good as another if its validation score is at most so many points lower."""
_LOOKS: dict[str, dict[str, Any]] = {
    FIXED_POINT: {"color": "#D55E00", "marker": "*", "markersize": 13, "linestyle": "", "zorder": 5},
    STOPPED: {"color": "#D55E00", "marker": ".", "linestyle": ":"},
    UNROLLED: {"color": "#0072B2", "marker": "o"},
    "GCN": {"color": "#999999", "marker": "s"},
    "GraphSAGE": {"color": "#009E73", "marker": "^"},
    "MPNN": {"color": "black", "marker": "D", "markersize": 3.5},
}
_LABELS = {UNROLLED: "unrolled (fixed rounds, shared weights)", "MPNN": "message-passing network"}


def points_of(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, family and depth, with means over the seeds. `flops` are those for one node."""
    rows = rows.assign(
        flops=rows["flops"] / rows["nodes"],
        activations=rows["activations"] / rows["nodes"],
        setting=rows["depth"].where(rows["family"] != FIXED_POINT, 0),  # whose rounds differ from seed to seed
    )
    groups = rows.groupby(["task", "family", "setting"], sort=False)
    means = groups[["depth", "validation_score", "test_score", "flops", "activations"]].mean()
    return means.assign(scores=groups["test_score"].agg(list)).reset_index().drop(columns="setting")


class Comparison(NamedTuple):
    """The fixed point on one task, and the other models that the validation scores single out."""

    task: str
    fixed_point: pd.Series
    best: pd.Series
    """The best network of a fixed depth."""
    cheapest: pd.Series | None
    """The cheapest of those that are as good as the fixed point."""
    unrolled: pd.Series | None
    """The cheapest unrolled model that is as good."""
    stopped: pd.Series | None
    """The fewest rounds after which the fixed point's own weights are as good."""
    unbeaten: list[str]
    """The families whose best model the fixed point does not clearly beat."""

    @property
    def lead(self) -> Measurement:
        """That of the fixed point's test score over the best network's, with its interval over the seeds."""
        return difference_of(self.fixed_point["scores"], self.best["scores"])


def _cheapest_as_good(points: pd.DataFrame, fixed_point: pd.Series) -> pd.Series | None:
    as_good = points[points["validation_score"] >= fixed_point["validation_score"] - TIE]
    return as_good.loc[as_good["flops"].idxmin()] if len(as_good) else None


def _best(points: pd.DataFrame) -> pd.Series:
    return points.loc[points["validation_score"].idxmax()]


def comparisons(rows: pd.DataFrame) -> list[Comparison]:
    """The comparison on each task. No test score chooses a model. Without the peers, the rivals are unrolled ones."""
    found = []
    for task, points in points_of(rows).groupby("task", sort=False):
        families = points["family"]
        fixed_point = points[families == FIXED_POINT].iloc[0]
        rivals = points[families.isin(PEERS if families.isin(PEERS).any() else [UNROLLED])]
        groups = rivals, points[families == UNROLLED], points[families == STOPPED]
        cheapest, unrolled, stopped = (_cheapest_as_good(each, fixed_point) for each in groups)
        unbeaten = [
            "our model unrolled" if family == UNROLLED else family
            for family, models in points[families.isin([*PEERS, UNROLLED])].groupby("family")
            if outcome_of(difference_of(fixed_point["scores"], _best(models)["scores"])) != "wins"
        ]
        found.append(Comparison(task, fixed_point, _best(rivals), cheapest, unrolled, stopped, unbeaten))
    return found


def answers(found: list[Comparison]) -> list[str]:
    """Where the fixed point scores better or worse, and where it is cheaper or dearer, in plain words."""
    outcomes = {"wins": "higher", "loses": "lower", "no clear difference": "not clearly different"}
    on_scores = [
        f"{word} on {listed(names)}"
        for outcome, word in outcomes.items()
        if (names := [each.task for each in found if outcome_of(each.lead) == outcome])
    ]
    on_flops = [
        f"{each.fixed_point['flops'] / each.cheapest['flops']:.2g} on {each.task}"
        for each in found
        if each.cheapest is not None
    ]
    sentences = [f"**Score.** Beside the best network of a fixed depth, the fixed point's is {'; '.join(on_scores)}."]
    for each in found:
        if outcome_of(each.lead) == "wins" and each.unbeaten:
            sentences.append(f"But on {each.task} it has no clear lead over {listed(each.unbeaten)}.")
    if on_flops:
        sentences.append(
            f"**Flops.** Its flops ÷ those of the cheapest such network that is as good are {listed(on_flops)}. "
            "The second table shows what it saves if it stops before its states have settled."
        )
    if unmatched := [each.task for each in found if each.cheapest is None]:
        sentences.append(f"No such network that was tried is as good in validation on {listed(unmatched)}.")
    return sentences


def _depth_text(point: pd.Series) -> str:
    unit = "layer" if point["family"] in PEERS else "round"
    return f"{point['depth']:.0f} {unit}{'' if round(point['depth']) == 1 else 's'}"


def _draw_task(ax: Axes, points: pd.DataFrame) -> None:
    for family, line in points.groupby("family", sort=False):
        line = line.sort_values("flops")
        ax.plot(line["flops"], line["test_score"], label=_LABELS.get(family, family), **_LOOKS[family])
    ax.margins(0.08)
    style.logarithmic(ax, "x")


def _add_figure(page: Page, rows: pd.DataFrame) -> None:
    """Add the figure of score against flops, with a panel for each task."""
    by_task = list(points_of(rows).groupby("task", sort=False))
    caption = (
        "Test score against the cost of a prediction. Up and to the left is better. A line's points are its depths. "
        "Scores are accuracies on nodes, or in power control a share of the standard algorithm's data rate. In the "
        "chains, only the first node shows the class of all."
    )
    with style.panels(1, len(by_task), height=2.2) as (figure, axes):
        for ax, (task, points) in zip(axes, by_task, strict=True):
            _draw_task(ax, points)
            ax.set(title=task, xlabel="flops for each node")
        axes[0].set(ylabel="test score (%)")
        page.figure("worth", figure, caption, "worth")


def _point_text(point: pd.Series | None, fixed_point: pd.Series) -> str:
    if point is None:
        return "none"
    name = "" if point["family"] == STOPPED else f"{point['family']}, "
    return f"{name}{_depth_text(point)}: {spread_text(point['scores'])} for {point['flops'] / fixed_point['flops']:.0%}"


def _table_of_scores(found: list[Comparison], rows: pd.DataFrame) -> pd.DataFrame:
    constant = rows.groupby("task")["constant_score"].first().map("{:.1f}".format).replace("nan", "")
    table = []
    for each in found:
        ours = each.fixed_point
        own_text = f"{_depth_text(ours)}: {spread_text(ours['scores'])} for {ours['flops']:,.0f} flops a node"
        lead = each.lead.text("+.1f"), outcome_of(each.lead)
        table.append([each.task, constant[each.task], own_text, _point_text(each.best, ours), *lead])
    columns = ["task", "one answer for all", "the fixed point", "the best of a fixed depth", "lead (95% interval)"]
    return pd.DataFrame(table, columns=[*columns, "verdict"])


def _table_of_flops(found: list[Comparison]) -> pd.DataFrame:
    table = [
        [each.task, *(_point_text(point, each.fixed_point) for point in (each.cheapest, each.unrolled, each.stopped))]
        for each in found
    ]
    return pd.DataFrame(
        table, columns=["task", "of a fixed depth", "trained unrolled", "its own weights, stopped early"]
    )


def _table_of_points(points: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "task": points["task"],
        "model": points["family"],
        "depth": points["depth"].map("{:.0f}".format),
        "validation": points["validation_score"].map("{:.1f}".format),
        "test": points["scores"].map(spread_text),
        "flops a node": points["flops"].map("{:,.0f}".format),
        "tanh or exp a node": points["activations"].map("{:,.0f}".format),
    }
    return pd.DataFrame(columns)


def _add_method(page: Page, rows: pd.DataFrame) -> None:
    by_task = rows[rows["family"] == FIXED_POINT].groupby("task")["trials"].max()
    trials = by_task.max()
    fewer = "".join(f" It has only {count} on {task}." for task, count in by_task.items() if count < trials)
    page.bullets(
        [
            "**Tasks.** Cora and minesweeper classify nodes, on their public splits. Subgraph matching is the paper's "
            "task, with a pattern of 7 nodes in graphs of 14. Power control's score is the sum rate as a share of "
            f"WMMSE's, in networks of {tasks.LINKS} links. In the chains of Gu et al. (2020), which are directed and "
            f"have {tasks.CHAIN_LENGTH} nodes, only the first node's label shows the class of all.",
            f"**Tuning.** Each family of models gets {trials} trainings on each task, and chooses on the validation "
            f"part. The fixed point tries the first settings of `--tune`.{fewer} The others spread theirs over three "
            "depths, with two widths or, on Cora, two strengths of regularisation. "
            f"Scores are the mean ± standard deviation of {rows['seed'].nunique()} seed(s). The intervals "
            "are Welch's, over those seeds and on one split, so they leave out the luck of the test part. "
            "Our defaults were chosen "
            "with the validation parts of Cora and minesweeper in view.",
            '**Unrolled** is our model with `backward="unrolled"` and `tol=0`: a fixed number of rounds that share '
            "their weights, and no penalty.",
            "**The peers** are trained in PyTorch Geometric, with Adam, residual connections and a linear head. They "
            "stop by our rule on the validation loss, and a run that learns nothing is repeated at a lower rate. "
            "Beyond 8 layers, each layer starts by passing on its neighbours' "
            "values, as part of our state does. From 8 layers, the MPNN's sums start divided by the mean degree. "
            "GCN and GraphSAGE cannot read arc labels, so "
            "they get each node's mean and maximum of those.",
            "**Flops** are counted by one counter on all sides. For the peers it runs short Numba forward passes, "
            "which must give PyTorch's outputs. Ours include the stopping tests. A prediction iterates until a step "
            f"changes the states by under tol ÷ {HORIZON}, so it takes more rounds than an epoch, which stops at tol. "
            "A ReLU costs nothing, and a tanh is "
            "not counted as flops, which favours our model: the last table gives their number. On a set of graphs, the "
            "fixed point leaves out those that have settled, so its rounds are the slowest graph's. The other models "
            "run every round on all graphs.",
        ]
    )


def add_section(page: Page, rows: pd.DataFrame) -> None:
    """Add the section with the verdict on each task, the figure, and the method."""
    if not rows["family"].isin(PEERS).any():
        page.add(
            "This run compares the fixed point only with itself unrolled. GCN, GraphSAGE and the message-passing "
            "network need `--full` and the peers extra, and Cora and minesweeper need `--data DIR`."
        )
    found = comparisons(rows)
    page.bullets(answers(found))
    _add_figure(page, rows)
    page.add(
        "The validation score chooses every model in these tables. An entry gives its test score in percent, and the "
        "flops of a prediction as a share of the fixed point's. A model near the score of *one answer for all* has "
        f"learned nothing. MPNN is a message-passing network. Data: {csv_link('worth')}."
    )
    page.table("worth", _table_of_scores(found, rows))
    page.add(
        f"These are the cheapest models that are as good: at most {TIE:g} point below the fixed point in validation. "
        "A small change in a validation score can pick another width or depth, at several times the flops."
    )
    page.table("worth-flops", _table_of_flops(found))
    _add_method(page, rows)
    with page.folded("Every point of Figure 1"):
        page.table("worth-points", _table_of_points(points_of(rows)))
