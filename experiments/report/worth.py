"""The report's answer: what the fixed point scores for its flops, beside networks of a fixed depth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..ours import tasks
from ..ours.worth import FIXED_POINT, PEERS, STOPPED, UNROLLED
from .rules import listed

TIE = 1.0
"""Scores within so many points count as the same."""
_LOOKS: dict[str, dict[str, Any]] = {
    FIXED_POINT: {"color": "#D55E00", "marker": "*", "markersize": 13, "linestyle": "", "zorder": 5},
    STOPPED: {"color": "#D55E00", "marker": ".", "linestyle": ":"},
    UNROLLED: {"color": "#0072B2", "marker": "o"},
    "GCN": {"color": "#999999", "marker": "s"},
    "GraphSAGE": {"color": "#009E73", "marker": "^"},
    "MPNN": {"color": "black", "marker": "D", "markersize": 3.5},
}
_LABELS = {UNROLLED: "unrolled (fixed rounds, shared weights)", "MPNN": "message-passing network"}
_IN_A_SENTENCE = {
    UNROLLED: "the unrolled model",
    "GCN": "a GCN",
    "GraphSAGE": "GraphSAGE",
    "MPNN": "a message-passing network",
}
_ROUNDS_ARE_CALLED = {FIXED_POINT: "round", STOPPED: "round", UNROLLED: "round"}


def points_of(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, family and depth, with means over the seeds. `flops` are those for one node."""
    rows = rows.assign(
        flops=rows["flops"] / rows["nodes"],
        activations=rows["activations"] / rows["nodes"],
        setting=rows["depth"].where(rows["family"] != FIXED_POINT, 0),  # whose rounds differ from seed to seed
    )
    groups = rows.groupby(["task", "family", "setting"], sort=False)
    means = groups[["depth", "validation_score", "test_score", "flops", "activations"]].mean()
    return means.assign(deviation=groups["test_score"].std()).reset_index().drop(columns="setting")


class Comparison(NamedTuple):
    """The fixed point on one task, and the other models that the validation scores single out."""

    task: str
    fixed_point: pd.Series
    rival: pd.Series
    """The cheapest network of a fixed depth that is as good as the fixed point or, if none is, the best."""
    unrolled: pd.Series | None
    """The cheapest unrolled model that is as good."""
    stopped: pd.Series | None
    """The fewest rounds after which the fixed point's own weights are as good."""

    def share(self, point: pd.Series) -> float:
        """Another model's flops ÷ those of the fixed point."""
        return point["flops"] / self.fixed_point["flops"]

    @property
    def verdict(self) -> str:
        """On the test scores of the fixed point and its rival, and between equal ones on their flops."""
        lead = self.fixed_point["test_score"] - self.rival["test_score"]
        if abs(lead) > TIE:
            return "wins on score" if lead > 0 else "loses on score"
        return "wins on flops" if self.share(self.rival) > 1 else "loses on flops"


def _cheapest_as_good(points: pd.DataFrame, fixed_point: pd.Series) -> pd.Series | None:
    as_good = points[points["validation_score"] >= fixed_point["validation_score"] - TIE]
    return as_good.loc[as_good["flops"].idxmin()] if len(as_good) else None


def comparisons(rows: pd.DataFrame) -> list[Comparison]:
    """The comparison on each task. No test score chooses a model. Without the peers, the rival is an unrolled one."""
    found = []
    for task, points in points_of(rows).groupby("task", sort=False):
        families = points["family"]
        fixed_point = points[families == FIXED_POINT].iloc[0]
        rivals = points[families.isin(PEERS if families.isin(PEERS).any() else [UNROLLED])]
        rival = _cheapest_as_good(rivals, fixed_point)
        if rival is None:
            rival = rivals.loc[rivals["validation_score"].idxmax()]
        unrolled, stopped = (_cheapest_as_good(points[families == each], fixed_point) for each in (UNROLLED, STOPPED))
        found.append(Comparison(task, fixed_point, rival, unrolled, stopped))
    return found


def _span(values: Sequence[float], spec: str) -> str:
    """The range of some values, as in "3 to 8"."""
    least, most = format(min(values), spec), format(max(values), spec)
    return least if least == most else f"{least} to {most}"


def _depth_text(point: pd.Series) -> str:
    unit = _ROUNDS_ARE_CALLED.get(point["family"], "layer")
    return f"{point['depth']:.0f} {unit}{'' if round(point['depth']) == 1 else 's'}"


def _percent(point: pd.Series) -> str:
    """A test score, with its deviation over the seeds where that is more than a tie."""
    deviation = f" ± {point['deviation']:.0f}" if point["deviation"] > TIE else ""
    return f"{point['test_score']:.1f}%{deviation}"


def _rival_text(each: Comparison) -> str:
    """One task, with the fixed point's score and flops beside those of its rival."""
    share = 1 / each.share(each.rival)
    cost = f"{share:.1f} times" if share > 1 else f"{share:.0%} of"
    rival = _IN_A_SENTENCE[each.rival["family"]]
    if each.verdict.endswith("flops"):
        return f"{each.task} (it ties with {rival}, for {cost} the flops)"
    return f"{each.task} ({_percent(each.fixed_point)} to {rival}'s {_percent(each.rival)}, for {cost} the flops)"


def _worth_text(won: list[Comparison], rivals: str) -> str:
    """Where the fixed point wins. The chains are the one task that is built to need many hops."""
    if not won:
        return f"**When it is worth it.** It beats {rivals} on none of these tasks."
    first, *others = sorted(won, key=lambda each: each.rival["test_score"] - each.fixed_point["test_score"])
    if first.task != "chains":
        return f"**When it is worth it.** It beats {rivals} on {listed([_rival_text(each) for each in won])}."
    also = f" It also wins on {listed([_rival_text(each) for each in others])}." if others else ""
    return (
        f"**When it is worth it.** Above all when information must travel far: it beats {rivals} on "
        f"{tasks.CHAIN_LENGTH}-node {_rival_text(first)}.{also}"
    )


def _savings(found: list[Comparison], points: list[pd.Series | None]) -> dict[str, tuple[float, float]]:
    """By task, a point's depth and its percentage of the fixed point's flops, where it saves a tenth or more."""
    pairs = [(each, point) for each, point in zip(found, points, strict=True) if point is not None]
    return {each.task: (point["depth"], 100 * each.share(point)) for each, point in pairs if each.share(point) <= 0.9}


def _fewer_rounds_text(found: list[Comparison]) -> list[str]:
    """What is saved by stopping before convergence, and by training for a fixed number of rounds."""
    sentences = []
    if stopped := _savings(found, [each.stopped for each in found]):
        depths, shares = zip(*stopped.values(), strict=True)
        sentences.append(
            f"Stopped after {_span(depths, '.0f')} rounds, it scores the same on {len(stopped)} of the {len(found)} "
            f"tasks, for {_span(shares, '.0f')}% of its own flops."
        )
    if unrolled := _savings(found, [each.unrolled for each in found]):
        _, shares = zip(*unrolled.values(), strict=True)
        sentences.append(
            f"If you know the depth that you need, training for just so many rounds (*unrolled*) is as good on "
            f"{listed(list(unrolled))}, for {_span(shares, '.0f')}% of the fixed point's flops."
        )
    return [" ".join(["**It need not converge.**", *sentences])] if sentences else []


def answers(rows: pd.DataFrame) -> list[str]:
    """What the model costs, where it is worth that, and where it is not, in plain words."""
    found = comparisons(rows)
    rounds = _span([each.fixed_point["depth"] for each in found], ".0f")
    flops = _span([each.fixed_point["flops"] / 1000 for each in found], ".0f")
    rivals = "the usual stacks of layers" if rows["family"].isin(PEERS).any() else "a fixed number of rounds"
    won = [each for each in found if each.verdict.startswith("wins")]
    lost = [_rival_text(each) for each in found if each.verdict.startswith("loses")]
    return [
        f"**What it costs.** A prediction takes {rounds} rounds on the tasks below, or {flops} thousand floating-point "
        "operations (flops) a node. A round is linear in the edges, and more rounds take no more memory to train.",
        _worth_text(won, rivals),
        *([f"**When it is not.** It loses on {listed(lost)}."] if lost else []),
        *_fewer_rounds_text(found),
    ]


def _draw_task(ax: Axes, points: pd.DataFrame) -> None:
    for family, line in points.groupby("family", sort=False):
        line = line.sort_values("flops")
        ax.plot(line["flops"], line["test_score"], label=_LABELS.get(family, family), **_LOOKS[family])
    ax.margins(0.08)
    style.logarithmic(ax, "x")


def add_figure(page: Page, rows: pd.DataFrame) -> None:
    """Add the figure of score against flops, with a panel for each task."""
    by_task = list(points_of(rows).groupby("task", sort=False))
    caption = (
        "Test score against the cost of a prediction. Up and to the left is better. A line's points are its depths. "
        "Scores are accuracies on nodes, or in power control a share of the standard algorithm's data rate. In the "
        f"chains, only the first node shows the class of all. Scores within {TIE:g} point count as a tie."
    )
    with style.panels(1, len(by_task), height=2.2) as (figure, axes):
        for ax, (task, points) in zip(axes, by_task, strict=True):
            _draw_task(ax, points)
            ax.set(title=task, xlabel="flops for each node")
        axes[0].set(ylabel="test score (%)")
        page.figure("worth", figure, caption, "worth")


def _score_text(point: pd.Series) -> str:
    deviation = "" if pd.isna(point["deviation"]) else f" ± {point['deviation']:.1f}"
    return f"{point['test_score']:.1f}{deviation}"


def _point_text(point: pd.Series | None, fixed_point: pd.Series) -> str:
    if point is None:
        return "none"
    name = "" if point["family"] == STOPPED else f"{point['family']}, "
    return f"{name}{_depth_text(point)}: {_score_text(point)} for {point['flops'] / fixed_point['flops']:.0%}"


def _table_of_verdicts(found: list[Comparison]) -> pd.DataFrame:
    table = []
    for each in found:
        ours = each.fixed_point
        own_text = f"{_depth_text(ours)}: {_score_text(ours)} for {ours['flops']:,.0f} flops a node"
        others = [_point_text(point, ours) for point in (each.rival, each.unrolled, each.stopped)]
        table.append([each.task, each.verdict, own_text, *others])
    columns = ["its rival", "trained unrolled, and as good", "its own weights stopped early, and as good"]
    return pd.DataFrame(table, columns=["task", "the fixed point", "its test score", *columns])


def _table_of_points(points: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "task": points["task"],
        "model": points["family"],
        "depth": points["depth"].map("{:.0f}".format),
        "validation": points["validation_score"].map("{:.1f}".format),
        "test": [_score_text(point) for _, point in points.iterrows()],
        "flops a node": points["flops"].map("{:,.0f}".format),
        "tanh or exp a node": points["activations"].map("{:,.0f}".format),
    }
    return pd.DataFrame(columns)


def _add_method(page: Page, rows: pd.DataFrame) -> None:
    trials = rows.loc[rows["family"] == FIXED_POINT, "trials"].max()
    page.bullets(
        [
            "**Tasks.** Cora and minesweeper classify nodes, on their public splits. Subgraph matching is the paper's "
            "task, with a pattern of 7 nodes in graphs of 14. Power control's score is the sum rate as a share of "
            f"WMMSE's, in networks of {tasks.LINKS} links. In the chains of Gu et al. (2020), which are directed and "
            f"have {tasks.CHAIN_LENGTH} nodes, only the first node's label shows the class of all.",
            f"**Tuning.** Each family of models gets {trials} trainings on each task, and chooses on the validation "
            "part. The fixed point tries the first settings of `--tune`, and the others spread theirs over three "
            f"depths. Scores are the mean ± standard deviation of {rows['seed'].nunique()} seed(s).",
            '**Unrolled** is our model with `backward="unrolled"` and `tol=0`: a fixed number of rounds that share '
            "their weights, and no penalty.",
            "**The peers** are trained in PyTorch Geometric, with Adam, residual connections and a linear head. GCN "
            "and GraphSAGE cannot read arc labels, so they get each node's mean and maximum of those.",
            "**Flops** are counted by one counter on all sides. For the peers it runs short Numba forward passes, "
            "which must give PyTorch's outputs. Ours include the stopping tests. A ReLU costs nothing, and a tanh is "
            "not counted as flops, which favours our model: the last table gives their number.",
        ]
    )


def add_section(page: Page, rows: pd.DataFrame) -> None:
    """Add the section with the verdict on each task, the method, and all the points of the first figure."""
    if not rows["family"].isin(PEERS).any():
        page.add(
            "This run compares the fixed point only with itself unrolled. GCN, GraphSAGE and the message-passing "
            "network need `--full` and the peers extra, and Cora and minesweeper need `--data DIR`."
        )
    page.add(
        f"A model is as good as the fixed point if its validation score is at most {TIE:g} point lower. The fixed "
        "point's **rival** is the cheapest network of a fixed depth that is as good or, if none is, the best. The "
        f"higher test score wins, or within {TIE:g} point the fewer flops. Each entry gives the test score in percent, "
        f"and the flops of a prediction as a share of the fixed point's. Data: {csv_link('worth')}."
    )
    page.table("worth", _table_of_verdicts(comparisons(rows)))
    _add_method(page, rows)
    with page.folded("Every point of Figure 1"):
        page.table("worth-points", _table_of_points(points_of(rows)))
