"""The report's answer: what the fixed point scores for its flops, beside networks of a fixed depth."""

from typing import NamedTuple

import pandas as pd
from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link
from matplotlib.axes import Axes

from .. import tasks
from ..worth import FIXED_POINT, PEERS, STOPPED, UNROLLED
from .rules import listed

TIE = 0.5
"""A model is as good as the fixed point if its validation score is at most so many points lower."""
_LOOKS = {
    FIXED_POINT: {"color": "#D55E00", "marker": "*", "markersize": 13, "linestyle": "", "zorder": 5},
    STOPPED: {"color": "#D55E00", "marker": ".", "linestyle": ":"},
    UNROLLED: {"color": "#0072B2", "marker": "o"},
    "GCN": {"color": "#999999", "marker": "s"},
    "GraphSAGE": {"color": "#009E73", "marker": "^"},
    "MPNN": {"color": "black", "marker": "D", "markersize": 3.5},
}
_LABELS = {UNROLLED: "unrolled (few rounds, shared weights)", "MPNN": "message-passing network"}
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
    best: pd.Series
    """The best network of a fixed depth."""
    equal: pd.Series | None
    """The cheapest one that is as good as the fixed point, if there is any."""
    stopped: pd.Series | None
    """The fewest rounds after which the fixed point's own weights are as good."""

    @property
    def share(self) -> float:
        """The flops of the `equal` network ÷ those of the fixed point."""
        return float("inf") if self.equal is None else self.equal["flops"] / self.fixed_point["flops"]

    @property
    def verdict(self) -> str:
        if self.equal is None:
            return "wins on score"
        return "wins on flops" if self.share > 1 else "loses"


def _cheapest_as_good(points: pd.DataFrame, fixed_point: pd.Series) -> pd.Series | None:
    as_good = points[points["validation_score"] >= fixed_point["validation_score"] - TIE]
    return as_good.loc[as_good["flops"].idxmin()] if len(as_good) else None


def comparisons(rows: pd.DataFrame) -> list[Comparison]:
    """The comparison on each task. No test score plays a part in it."""
    found = []
    for task, points in points_of(rows).groupby("task", sort=False):
        fixed_point = points[points["family"] == FIXED_POINT].iloc[0]
        rivals = points[points["family"].isin([UNROLLED, *PEERS])]
        best = rivals.loc[rivals["validation_score"].idxmax()]
        stopped = _cheapest_as_good(points[points["family"] == STOPPED], fixed_point)
        found.append(Comparison(task, fixed_point, best, _cheapest_as_good(rivals, fixed_point), stopped))
    return found


def _span(values: list[float], spec: str) -> str:
    """The range of some values, as in "3 to 8"."""
    least, most = format(min(values), spec), format(max(values), spec)
    return least if least == most else f"{least} to {most}"


def _depth_text(point: pd.Series) -> str:
    unit = _ROUNDS_ARE_CALLED.get(point["family"], "layer")
    return f"{point['depth']:.0f} {unit}{'' if round(point['depth']) == 1 else 's'}"


def _win_text(won: Comparison) -> str:
    task = won.task
    if task == "chains":
        task += f", where the answer lies up to {tasks.CHAIN_LENGTH - 1} hops away,"
    score = won.fixed_point["test_score"]
    if won.equal is None:
        return f"On {task} it scores {score:.1f}%, and the best network of a fixed depth {won.best['test_score']:.1f}%."
    return f"On {task} it scores {score:.1f}%, and a fixed depth needs {won.share:.1f} times its flops to match that."


def answers(rows: pd.DataFrame) -> list[str]:
    """What the model costs, where it is worth that, and where it is not, in plain words."""
    found = comparisons(rows)
    rounds = _span([each.fixed_point["depth"] for each in found], ".0f")
    flops = _span([each.fixed_point["flops"] / 1000 for each in found], ".0f")
    texts = [
        f"**What it costs.** A prediction takes {rounds} rounds on the tasks below, or {flops} thousand floating-point "
        "operations (flops) a node. A round is linear in the edges, and more rounds take no more memory to train."
    ]
    won = [each for each in found if each.verdict != "loses"]
    lost = [each for each in found if each.verdict == "loses"]
    texts.append(f"**Where it is worth it.** {' '.join(map(_win_text, won)) or 'On none of these tasks.'}")
    if lost:
        depths = _span([each.equal["depth"] for each in lost if each.equal is not None], ".0f")
        shares = _span([100 * each.share for each in lost], ".0f")
        texts.append(
            f"**Where it loses.** On {listed([each.task for each in lost])}, a network of a fixed depth ({depths} "
            f"layers) does as well for {shares}% of the flops."
        )
    return texts


def _draw_task(ax: Axes, points: pd.DataFrame) -> None:
    for family, line in points.groupby("family", sort=False):
        ax.plot(line["flops"], line["test_score"], label=_LABELS.get(family, family), **_LOOKS[family])
    ax.margins(0.08)
    style.logarithmic(ax, "x")


def add_figure(page: Page, rows: pd.DataFrame) -> None:
    """Add the figure of score against flops, with a panel for each task."""
    by_task = list(points_of(rows).groupby("task", sort=False))
    caption = (
        "Test score against the cost of a prediction. Up and to the left is better. A line's points are its depths."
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
        others = [_point_text(point, ours) for point in (each.equal, each.best, each.stopped)]
        table.append([each.task, each.verdict, own_text, *others])
    columns = ["the cheapest fixed depth that is as good", "the best fixed depth", "its own weights, stopped early"]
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
        f"A network is as good as the fixed point if its validation score is at most {TIE} points lower. The fixed "
        "point **loses** where such a network is cheaper. Each entry gives the test score in percent, and the flops of "
        f"a prediction as a share of the fixed point's. Data: {csv_link('worth')}."
    )
    page.table("worth", _table_of_verdicts(comparisons(rows)))
    _add_method(page, rows)
    with page.folded("Every point of Figure 1"):
        page.table("worth-points", _table_of_points(points_of(rows)))
