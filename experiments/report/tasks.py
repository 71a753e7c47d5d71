"""The sections on tasks beyond the paper's."""

import pandas as pd

from gnn_numba.instrumentation.pages import style
from gnn_numba.instrumentation.pages.page import Page, csv_link

from .. import power_control
from ..ours import benchmarks, wireless
from .verdicts import mean_of

_METHOD_STYLES = {
    "model": {"color": "#0072B2", "marker": "o"},
    "WMMSE": {"color": "black", "marker": "s"},
    wireless.STOPPED_WMMSE: {"color": "#E69F00", "marker": "^"},
    wireless.LOCAL_WMMSE: {"color": "#009E73", "marker": "D"},
}


def _with_setup_time(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with `seconds` for the whole job: choosing the neighbours, where a method needs them, and solving."""
    return rows.assign(seconds=rows["seconds"] + rows["setup_seconds"])


def _compare_speed(model_seconds: pd.Series, other_seconds: pd.Series, other: str) -> str:
    """Say at which K the model is faster than another method."""
    wins = model_seconds < other_seconds
    if wins.all():
        return f"faster than {other} at every K"
    if not wins.any():
        return f"slower than {other} at every K"
    faster = ", ".join(map(str, wins.index[wins]))
    slower = ", ".join(map(str, wins.index[~wins]))
    return f"faster than {other} at K = {faster} and slower at K = {slower}"


def wireless_finding(rows: pd.DataFrame) -> str:
    """The result of power control."""
    means = _with_setup_time(rows).groupby(["method", "K"])[["rate", "flops", "seconds"]].mean()
    model = means.loc["model"]
    stopped = means.loc[wireless.STOPPED_WMMSE]
    local = means.loc[wireless.LOCAL_WMMSE]
    against_full = _compare_speed(model["seconds"], means.loc["WMMSE", "seconds"], "all 100 steps of WMMSE")
    against_stopped = _compare_speed(model["seconds"], stopped["seconds"], "WMMSE stopped at its rate")
    flops = model["flops"] / local["flops"]
    return (
        f"**Power control** reaches {model['rate'].min():.3f} to {model['rate'].max():.3f} of WMMSE's sum rate. From "
        f"gains to powers, the model is {against_full}. It is {against_stopped}. Its prediction takes "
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
        "of the model converged. Flops are counted on both sides. The two shortened forms of WMMSE stop at the first "
        "step that reaches the model's rate on those same networks, or else at 100. Choosing the neighbours takes "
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


def _leads(parts: pd.DataFrame) -> pd.DataFrame:
    """Our lead on each data set, plain and tuned. PyG's plain model is its better one on the validation part."""
    table = []
    for data, models in parts.groupby("data", sort=False):
        accuracy = models["test_accuracy"].droplevel("data").unstack("model")
        validation = models["validation_accuracy"].groupby("model").mean()
        stock = validation.drop(["gnn-numba", "gnn-numba, tuned", "PyG, tuned"]).idxmax()
        for ours, theirs in (("gnn-numba", stock), ("gnn-numba, tuned", "PyG, tuned")):
            lead = mean_of(accuracy[ours] - accuracy[theirs])
            verdict = "we win" if lead.low > 0 else "we lose" if lead.high < 0 else "no clear difference"
            table.append([data, ours, theirs, lead.text("+.1f"), verdict])
    return pd.DataFrame(table, columns=["data", "ours", "against", "lead in points (95% interval)", "verdict"])


def add_benchmarks(page: Page, rows: pd.DataFrame) -> None:
    """Add the section on public data sets, beside PyTorch Geometric."""
    parts = rows.groupby(["data", "model", "part"], sort=False).mean(numeric_only=True)
    groups = parts.groupby(["data", "model"], sort=False)
    means = groups.mean()
    page.add(
        "`gnn-numba train` beside PyTorch Geometric's stock models, which run 200 epochs, and `--tune` beside the best "
        f"of {rows['trials'].max():.0f} settings of those on the validation part. A lead is the mean difference in "
        f"test accuracy over {rows['part'].nunique()} paired parts, and counts only if its interval excludes zero. "
        f"Data: {csv_link('benchmarks')}."
    )
    page.table("benchmark-leads", _leads(parts))
    page.add(
        f"The parts are a data set's own splits, or folds where its one test part has under {benchmarks.SMALL_TEST} "
        "rows, as that of PROTEINS has. Those share training rows, so their intervals are somewhat too narrow. "
        f"Otherwise they are tenths of the test part, each as the mean of {rows['seed'].nunique()} seed(s). From "
        f"{benchmarks.SEARCHED_ONCE:,} nodes, both libraries search only on the first split. Seconds are the CPU time "
        "of one training on one thread. Memory is the peak of the whole process, libraries included."
    )
    errors = groups["test_accuracy"].sem().fillna(0)
    table = {
        "accuracy ± its standard error": means["test_accuracy"].map("{:.1f}".format) + errors.map(" ± {:.1f}".format),
        "seconds": means["seconds"].map("{:.1f}".format),
        "seconds of search": means["search_seconds"].map("{:.0f}".format),
        "MB": (means["bytes"] / 1e6).map("{:.0f}".format),
    }
    with page.folded("The figures of each model"):
        page.table("benchmarks", pd.DataFrame(table, means.index).replace("nan", "").reset_index())
    page.add(
        "Cora is due to McCallum et al. (2000) and Sen et al. (2008), with the split of Yang et al. (2016); Texas and "
        "Cornell to CMU's WebKB and Pei et al. (2020); minesweeper to Platonov et al. (2023); and PROTEINS to Dobson "
        "and Doig (2003) and Borgwardt et al. (2005)."
    )
