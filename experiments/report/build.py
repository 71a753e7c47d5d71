"""Put the report together from the CSV files in a folder."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments import scaling as sweeps
from experiments.report import analysis, costs, learning
from experiments.report.claim_figures import FIGURES
from experiments.report.claims import CLAIMS, NOT_RUN, verdicts
from experiments.report.page import Page, links, literal
from experiments.runner import write_csv
from gnn_numba import InputError

Data = dict[str, pd.DataFrame]
_SECTIONS: tuple[tuple[str, str, Callable[[Page, pd.DataFrame], None]], ...] = (
    ("What the table leaves out, and where it is not tight", "scaling", costs.hidden_work),
    ("Memory", "memory", costs.memory),
    ("Predicting a job's cost", "estimates", costs.estimates),
    ("Speed against the machine", "roofline", costs.roofline),
    ("Speed against JAX and PyTorch", "peers", costs.peers),
    ("Subgraph matching", "subgraph", learning.subgraph),
    ("Mutagenesis", "mutagenesis", learning.mutagenesis),
    ("Web ranking", "ranking", learning.ranking),
)
_NEEDS = {
    "mutagenesis": " --data DIR` with the Mutagenesis data set, which is missing here",
    "peers": "` with the peers extra installed",
}


def _read(folder: Path, name: str) -> pd.DataFrame:
    try:
        return pd.read_csv(folder / f"{name}.csv")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / name}.csv: {error}") from None


def _findings(data: Data, claims: pd.DataFrame) -> list[str]:
    found = [
        f"**{row.verdict.capitalize()}:** {literal(row.claim)}. {literal(row.evidence)}"
        for row in claims.itertuples()
        if row.verdict != NOT_RUN
    ]
    if "subgraph" in data:
        means = learning.subgraph_means(data["subgraph"]).loc[["nonlinear", "linear"]]
        scores = " and ".join(
            f"{row['test_accuracy']:.1f}% with the {model} model (paper: {row['paper']:.1f}%)"
            for model, row in means.iterrows()
        )
        ours, theirs = learning.subgraph_means(data["subgraph"]).loc["baseline"]
        found.append(f"**Subgraph matching** reaches {scores}. The baseline gets {ours:.1f}% (paper: {theirs:.1f}%).")
    return found


def _opening(page: Page, scaling: pd.DataFrame) -> None:
    exact = (scaling["flops"] == scaling["predicted_flops"]).sum()
    source = (
        f"Flops were counted from the kernels' own code as they ran, and {exact:,} of {len(scaling):,} counts equal "
        "their closed form."
    )
    if (scaling["flops_source"] != "counted").any():
        source = "These sweeps ran on the CUDA backend: their flops come from the closed form, and were not counted."
    page.add(
        "## Table 5.2, measured",
        "Each cell is the paper's bound, times the range of flops ÷ bound over sweeps of N, E, s and hi up to "
        f"{scaling['E'].max():,} arcs. N, E, s and hi are the numbers of nodes, arcs, state entries and hidden units. "
        f"C is a network's number of weights, and t_R the number of nodes above μ. {source} Data: {links('scaling')}.",
    )
    page.table(costs.constants(scaling))


def build(folder: Path) -> pd.DataFrame:
    """Write report.md, report.html, the figures, claims.csv and exponents.csv. Returns the verdicts."""
    runs = (
        _read(folder, "environment")
        if (folder / "environment.csv").exists()
        else pd.DataFrame(columns=["experiment", "mode"])
    )
    modes = {
        name: mode
        for name, mode in zip(runs["experiment"], runs["mode"], strict=True)
        if (folder / f"{name}.csv").exists()
    }
    data = {name: _read(folder, name) for name in modes}
    claims = verdicts(data)
    reduced = {name for name, mode in modes.items() if mode != "full"}
    claims["evidence"] += [" (Reduced run.)" * (claim.source in reduced) for claim in CLAIMS]
    page = Page("What the graph neural network really costs")
    page.add(
        "A test of the complexity analysis in Scarselli et al., *The Graph Neural Network Model* (2009). Its Table "
        "II is Table 5.2 in Glisic and Lorenzo, *Artificial Intelligence and Quantum Computing for Advanced Wireless "
        "Networks*."
    )
    if reduced:
        page.add(
            "> **This is a reduced run,** with fewer sizes, seeds and epochs in the sections so marked. `gnn-numba "
            "reproduce --full` runs them all."
        )
    if "scaling" in data:
        _opening(page, data["scaling"])
        write_csv(folder / "exponents.csv", analysis.exponents(data["scaling"]))
    page.add("## Findings")
    page.bullets(_findings(data, claims) or ["No experiment behind a claim has been run."])

    def section(heading: str, name: str) -> bool:
        page.add(heading + " (reduced run)" * (name in reduced))
        if name not in data:
            page.add(f"Not run. It needs `gnn-numba reproduce --only {name}{_NEEDS.get(name, '`')}.")
        return name in data

    page.add(
        "## The claims",
        f"Each verdict is computed from the data by the rule below it, and is listed in {links('claims')}.",
    )
    for claim, row, draw in zip(CLAIMS, claims.itertuples(), FIGURES, strict=True):
        if section(f"### {literal(claim.text)}", claim.source):
            page.add(
                f"> **{row.verdict.capitalize()}.** {literal(row.evidence)}", f"Rule: {literal(claim.rule.__doc__)}"
            )
            draw(page, data[claim.source])
    for heading, name, write in _SECTIONS:
        if section(f"## {heading}", name):
            write(page, data[name])
    page.add(
        "## Method and machine",
        f"Everything runs in float32. The sweeps take {sweeps.STEPS} steps in each loop, give the positional model "
        f"{sweeps.SLOTS} slots, and lower μ until {sweeps.OFFENDING:.0%} of the nodes exceed it. Times leave out "
        f"compilation, and only their ratios within one run are meaningful. Data: {links('environment')}.",
    )
    seeds = [", ".join(map(str, data[name]["seed"].unique())) if name in data else "" for name in runs["experiment"]]
    page.table(runs.drop(columns="seconds", errors="ignore").assign(seeds=seeds))
    write_csv(folder / "claims.csv", claims)
    page.write(folder)
    return claims
