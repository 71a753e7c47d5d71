"""The sections on the paper's learning experiments."""

import numpy as np
import pandas as pd

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from ..paper_learning import mutagenesis, ranking, subgraph
from .verdicts import FAILS, HOLDS, INCONCLUSIVE, every, mean_of, spread_text


def _score_text(runs: pd.Series, paper: float = np.nan) -> str:
    """The runs' mean ± standard deviation, and in brackets the paper's figure if it has one."""
    return spread_text(runs) + ("" if np.isnan(paper) else f" ({paper:.1f})")


def _add_departures(page: Page, rows: pd.DataFrame, patience: int, *departures: str) -> None:
    """List how an experiment differs from the paper's: in its budget, in the given ways, and in its training."""
    runs = rows["seed"].nunique()
    epochs = rows["max_epochs"].max()
    budget = f"A run stops after {patience} epochs without a better validation loss."
    if (runs, epochs) != (5, 5000):
        budget = f"There are {runs} run(s) of at most {epochs:,} epochs, not 5 of 5,000. {budget}"
    training = "Training uses Rprop with β = 1, μ = 0.9 and tol = 10⁻³, from weights scaled to contract."
    page.add("Departures from the paper's protocol:")
    page.bullets([budget, *departures, training])


def _subgraph_means(rows: pd.DataFrame) -> pd.DataFrame:
    """Our mean accuracy and the paper's, for each model."""
    return rows.groupby("model", sort=False)[["test_accuracy", "paper"]].mean()


def _subgraph_table(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each size of pattern and graph, and a last one with their mean."""
    table = []
    for sizes, cell in rows.groupby(["S", "G"]):
        scores = []
        for model in subgraph.MODELS:
            runs = cell[cell["model"] == model]
            scores.append(_score_text(runs["test_accuracy"], runs["paper"].iloc[0]))
        table.append([*sizes, *scores])
    by_seed = rows.groupby(["model", "seed"])["test_accuracy"].mean()
    paper = _subgraph_means(rows)["paper"]
    scores = [_score_text(by_seed[model], paper[model]) for model in subgraph.MODELS]
    table.append(["mean", f"of {len(table)}", *scores])
    return pd.DataFrame(table, columns=["S", "G", *subgraph.MODELS])


def _add_subgraph_figure(page: Page, rows: pd.DataFrame) -> None:
    caption = (
        "Our accuracy against the paper's, with a point for each cell of the table. Points above the line are "
        "better than the paper's."
    )
    with style.panels(1, 3, sharey=True, sharex=True) as (figure, axes):
        for ax, model in zip(axes, ("nonlinear", "linear", "baseline"), strict=True):
            points = rows[rows["model"] == model].groupby(["S", "G"])[["paper", "test_accuracy"]].mean()
            ax.plot([60, 100], [60, 100], label="equal to the paper", **style.BOUND)
            ax.plot(points["paper"], points["test_accuracy"], linestyle="", **style.model(model))
            ax.set(xlabel="the paper's accuracy (%)")
        axes[0].set(ylabel="our accuracy (%)")
        page.figure("subgraph", figure, caption, "subgraph")


def add_subgraph(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on subgraph matching."""
    means = _subgraph_means(rows)
    scores, gains = [], []
    for model in ("nonlinear", "linear"):
        ours, paper = means.loc[model]
        scores.append(f"{ours:.1f}% with the {model} model (paper: {paper:.1f}%)")
        ours, paper = means.loc[model] - means.loc["baseline"]
        gains.append(f"the {model} model gains {ours:.1f} points (paper: {paper:.1f})")
    ours, paper = means.loc["baseline"]
    page.add(
        f"**Subgraph matching** reaches {' and '.join(scores)}. The baseline gets {ours:.1f}% (paper: {paper:.1f}%).",
        "Find the nodes of a pattern of S nodes in graphs of G nodes. Test accuracy in percent: our mean ± standard "
        "deviation over the runs, and the paper's figure in brackets. The baseline sees only a node's label. The "
        f"paper never ran the positional model. Data: {csv_link('subgraph')}.",
    )
    with page.folded("The accuracy at each size"):
        page.table("subgraph", _subgraph_table(rows))
    page.add(
        "A cell depends much on its random pattern, which the baseline shows. Over the baseline, "
        f"{' and '.join(gains)}."
    )
    _add_subgraph_figure(page, rows)
    _add_departures(
        page,
        rows,
        subgraph.PATIENCE,
        "Each run draws its own pattern and graphs. The pattern replaces a random set of nodes, and the labels "
        "are rescaled to unit variance.",
        "All nodes of a test graph that has no fixed point count as wrong.",
    )


def add_mutagenesis(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on Mutagenesis."""
    correct = rows["test_accuracy"] * rows["molecules"]
    sums = rows.assign(correct=correct).groupby(["set", "model", "seed"])[["correct", "molecules"]].sum()
    accuracy = sums["correct"] / sums["molecules"]  # over the molecules of all folds
    verdicts, scores, table = [], [], []
    for name, folds in rows[rows["model"] == "nonlinear"].groupby("set", sort=False):
        runs, baseline, paper = accuracy[name, "nonlinear"], accuracy[name, "baseline"], folds["paper"].iloc[0]
        score = mean_of(folds["test_accuracy"], 0, 100, overlap=1 / 9)
        verdicts.append(score.within(least=paper))
        scores.append(
            f"{name} {runs.mean():.1f}% (95% interval {score.low:.0f} to {score.high:.0f}; paper: {paper:.1f}%; "
            f"without bonds: {baseline.mean():.1f}%)"
        )
        table.append([name, spread_text(runs), spread_text(baseline), paper])
    outcomes = {
        HOLDS: "reaches the paper's accuracy",
        FAILS: "falls short of the paper on at least one set",
        INCONCLUSIVE: "is inconclusive",
    }
    page.add(
        f"**Mutagenesis {outcomes[every(verdicts)]}:** {'; '.join(scores)}.",
        "Accuracy in percent under 10-fold cross-validation, as mean ± standard deviation over the runs. The "
        "intervals are over all folds, corrected for their overlap (Nadeau and Bengio, 2003). The first "
        "atom is supervised. The baseline sees that atom's and the molecule's labels, but no bonds. The authors' "
        "toolbox notes that early versions split the folds wrongly, and it is not known whether the paper's figures "
        "used that split. The molecules and their labels are from Debnath et al. (1991) and Srinivasan et al. "
        f"(1994). Data: {csv_link('mutagenesis')}.",
    )
    page.table("mutagenesis", pd.DataFrame(table, columns=["set", "nonlinear", "baseline", "the paper"]))
    _add_departures(
        page,
        rows,
        mutagenesis.PATIENCE,
        "Folds are stratified, and a fifth of each training part validates. One size is tried: s = 5, hi = 5.",
        "Bond types are arc labels, and the atom type is one number.",
    )


def _add_ranking_figure(page: Page, rows: pd.DataFrame) -> None:
    caption = "The first run's predictions. The baseline sees only the two topics, so it can give four values."
    with style.panels() as (figure, (ax,)):
        for model in ("baseline", "linear"):
            web_pages = rows[(rows["seed"] == 0) & (rows["model"] == model)].sort_values("target")
            places = range(len(web_pages))
            ax.plot(places, web_pages["predicted"], linestyle="", markersize=3.5, **style.model(model))
        ax.plot(places, web_pages["target"], label="target", **style.BOUND)  # both models have the same targets
        ax.set(xlabel="a sample of the test pages, in order of their target", ylabel="rank (mean PageRank = 1)")
        page.figure("ranking", figure, caption, "ranking")


def add_ranking(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on web ranking."""
    percent = 100 * rows.groupby(["model", "seed"])[["relative_error", "within_5_percent"]].first()
    table = []
    for model in ("linear", "baseline"):
        runs = percent.loc[model]
        table.append([model, _score_text(runs["relative_error"]), _score_text(runs["within_5_percent"])])
    page.add(
        f"Learn PageRank, doubled on pages with exactly one of two topics, from 50 of {rows['nodes'].max():,} pages. "
        "The paper shows curves and gives no test figure."
    )
    columns = ["model", "mean relative test error (%)", "test pages within 5% (%)"]
    page.table("ranking", pd.DataFrame(table, columns=columns))
    _add_ranking_figure(page, rows)
    _add_departures(
        page,
        rows,
        ranking.PATIENCE,
        "The output is the ordinary g([x, l]), not x·π([x, l]).",
        "The graph is directed, with about 10 links a page and skewed in-degrees. Joining each pair with "
        "probability 0.2 would make all ranks nearly equal.",
    )
