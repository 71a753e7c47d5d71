"""The sections on tasks beyond the paper's."""

import math

import pandas as pd

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from .. import power_control
from ..ours import benchmarks, wireless
from .rules import listed
from .verdicts import FAILS, HOLDS, INCONCLUSIVE, Measurement, mean_of, outcome_of, ratio_of

_METHOD_STYLES = {
    "model": {"color": "#0072B2", "marker": "o"},
    "WMMSE": {"color": "black", "marker": "s"},
    wireless.STOPPED_WMMSE: {"color": "#E69F00", "marker": "^"},
    wireless.LOCAL_WMMSE: {"color": "#009E73", "marker": "D"},
}


def _with_setup_time(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with `seconds` for the whole job: choosing the neighbours, where a method needs them, and solving."""
    return rows.assign(seconds=rows["seconds"] + rows["setup_seconds"])


def _compare_speed(rows: pd.DataFrame, method: str) -> str:
    """Say at which K the model is faster than another method, by the interval over the seeds."""
    seconds = _with_setup_time(rows).pivot(index=["K", "seed"], columns="method", values="seconds")
    ratios = (seconds["model"] / seconds[method]).groupby("K")
    verdicts = ratios.agg(lambda each: ratio_of(each).within(most=1))
    words = {HOLDS: "faster", FAILS: "slower", INCONCLUSIVE: "not clearly different"}
    sizes = verdicts.index.astype(str).groupby(verdicts)
    return "; ".join(f"{words[verdict]} at K = {listed(list(each))}" for verdict, each in sizes.items())


def wireless_finding(rows: pd.DataFrame) -> str:
    """The result of power control."""
    means = _with_setup_time(rows).groupby(["method", "K"])[["rate", "flops", "seconds"]].mean()
    model = means.loc["model"]
    local = means.loc[wireless.LOCAL_WMMSE]
    flops = model["flops"] / local["flops"]
    return (
        f"**Power control** reaches {model['rate'].min():.3f} to {model['rate'].max():.3f} of WMMSE's sum rate. From "
        f"gains to powers, beside all 100 steps of WMMSE, the model is {_compare_speed(rows, 'WMMSE')}. Beside WMMSE "
        f"stopped at its rate, it is {_compare_speed(rows, wireless.STOPPED_WMMSE)}. Its prediction takes "
        f"{flops.min():.1f} to {flops.max():.1f} times the flops of WMMSE on the same sparse graph, which reaches "
        f"{local['rate'].min():.3f} to {local['rate'].max():.3f}."
    )


def _add_wireless_figure(page: Page, means: pd.DataFrame) -> None:
    labels = {"rate": "sum rate ÷ WMMSE's", "flops": "flops", "seconds": "seconds from gains to powers"}
    with style.panels(1, 3) as (figure, axes):
        for ax, column in zip(axes, labels, strict=True):
            for method, method_style in _METHOD_STYLES.items():
                line = means.xs(method, level="method")[column]
                ax.plot(line.index, line, label=method, **method_style)
            ax.set(xlabel="K (links)", ylabel=labels[column])
            style.logarithmic(ax, "x" if column == "rate" else "xy")
        page.figure("wireless", figure, "The rate of each method, and its cost for one network.", "wireless")


def add_wireless(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on power control."""
    groups = _with_setup_time(rows).groupby(["K", "method"], sort=False)
    means = groups[["rate", "steps", "flops", "seconds", "setup_seconds"]].mean()
    converged = rows.loc[rows["method"] == "model", "converged"].astype(bool).all()
    how_many = "Every" if converged else "Not every"
    page.add(
        f"K links share a channel, and each chooses its power. The model is trained at K = "
        f"{wireless.TRAINED_AT} with the sum rate as its loss and a sigmoid output. Each link hears the "
        f"{power_control.NEIGHBOURS} others with which it exchanges the most interference, as gains in decibels. Rates "
        f"are shares of that of {wireless.STEPS} steps of WMMSE (Shi et al., 2011) from full power, on new "
        f"networks, as the mean of {rows['seed'].nunique()} training(s). {how_many} solve "
        "of the model converged. Flops are counted on both sides. The two shortened forms of WMMSE stop once they "
        "reach the model's rate on those same networks, or else at 100; beyond step 20 that is checked at every fifth. "
        "Flops and times are those of each seed's first test network, on one thread. The rates at the largest K rest "
        f"on {rows['networks'].min()} networks for each seed. WMMSE runs in float64. "
        "Choosing the neighbours takes "
        f"time in K², which the µs include and the flops do not. Data: {csv_link('wireless')}.",
        wireless_finding(rows),
    )
    table = {
        "rate": means["rate"].map("{:.3f}".format),
        "steps": means["steps"].map("{:.0f}".format),
        "flops": means["flops"].map("{:.3g}".format),
        "µs from gains to powers": (1e6 * means["seconds"]).map("{:,.0f}".format),
        "of which to build the graph": (1e6 * means["setup_seconds"]).map("{:,.0f}".format),
    }
    _add_wireless_figure(page, means)
    with page.folded("The figures of each method"):
        page.table("wireless", pd.DataFrame(table).replace("nan", "").reset_index())


def _lead(ours: pd.DataFrame, theirs: pd.DataFrame) -> Measurement:
    """Our lead in accuracy, paired by part. On one split, the luck of the seed adds to that of the test rows."""
    leads = ours.set_index(["seed", "part"])["test_accuracy"] - theirs.set_index(["seed", "part"])["test_accuracy"]
    by_part = mean_of(leads.groupby("part").mean(), -100, 100, overlap=ours["overlap"].mean())
    if len(leads) == ours["part"].nunique():
        return by_part
    by_seed = mean_of(leads.groupby("seed").mean())
    margin = math.hypot(by_part.high - by_part.value, by_seed.high - by_seed.value)
    return Measurement(by_part.value, by_part.value - margin, by_part.value + margin)


def _leads(rows: pd.DataFrame) -> pd.DataFrame:
    """Our lead on each data set. PyG's plain model, and the baseline, are the best of their kind in validation."""
    table = []
    for data, runs in rows.groupby("data", sort=False):
        of_model = dict(list(runs.groupby("model")))
        validation = runs.groupby("model")["validation_accuracy"].mean()
        simple = validation.filter(benchmarks.BASELINES)
        stock = validation.drop(["gnn-numba", "gnn-numba, tuned", "PyG, tuned", *simple.index]).idxmax()
        pairs = [("gnn-numba", stock), ("gnn-numba, tuned", "PyG, tuned")]
        pairs += [("gnn-numba", simple.idxmax())] if len(simple) else []
        for ours, theirs in pairs:
            lead = _lead(of_model[ours], of_model[theirs])
            table.append([data, ours, theirs, lead.text("+.1f"), outcome_of(lead)])
    return pd.DataFrame(table, columns=["data", "ours", "against", "lead in points (95% interval)", "verdict"])


def _figures_of_models(rows: pd.DataFrame) -> pd.DataFrame:
    means = rows.groupby(["data", "model"], sort=False).mean(numeric_only=True)
    table = {
        "accuracy": means["test_accuracy"].map("{:.1f}".format),
        "AUC": means["test_auc"].map("{:.1f}".format),
        "seconds": means["seconds"].map("{:.1f}".format),
        "seconds of search": means["search_seconds"].map("{:.0f}".format),
        "MB": (means["bytes"] / 1e6).map("{:.0f}".format),
    }
    return pd.DataFrame(table, means.index).replace("nan", "").reset_index()


def add_benchmarks(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on public data sets, beside PyTorch Geometric."""
    page.add(
        "`gnn-numba train` beside PyTorch Geometric's stock models, and `--tune` beside the best of "
        f"{rows['trials'].max():.0f} settings of those on the validation part. Both libraries get the same inputs, a "
        "graph's size included, and stop by the same rule on the validation loss. The deeper stock models have batch "
        "normalisation and a head that reads every layer. `--tune` keeps the defaults unless another setting clearly "
        "beats them in validation, so its scores can equal the plain ones. A lead is the mean difference in test "
        f"accuracy, and counts only if its interval excludes zero. Data: {csv_link('benchmarks')}."
    )
    page.table("benchmark-leads", _leads(rows))
    page.add(
        f"Leads are paired over {rows['part'].nunique()} parts. These are a data set's own splits, or folds where its "
        f"one test part has under {benchmarks.SMALL_TEST} rows. Each has another seed, and the interval is corrected "
        "for their overlap (Nadeau and Bengio, 2003). On a set with one large test part they are its tenths, and the "
        f"interval also allows for the spread of the seeds. From {benchmarks.SEARCHED_ONCE:,} nodes, both libraries "
        "search only on the first split. Our defaults were chosen with the validation rows of these very sets in view, "
        "and the stock models' were not. The rows of PROTEINS that served for that are also test rows of the folds.",
        "These are the test scores in percent, with the AUC where there are two classes. The largest class is that "
        "of the training rows, and *no arcs* is our output network alone. "
        "Seconds are the CPU time of one training on one thread. Memory is the peak of the whole "
        "process, libraries included.",
    )
    page.table("benchmarks", _figures_of_models(rows))
    page.add(
        "Cora is due to McCallum et al. (2000) and Sen et al. (2008), with the split of Yang et al. (2016); Texas and "
        "Cornell to CMU's WebKB and Pei et al. (2020); minesweeper to Platonov et al. (2023); and PROTEINS to Dobson "
        "and Doig (2003) and Borgwardt et al. (2005)."
    )
