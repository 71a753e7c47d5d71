"""Put the report together from the CSV files in a folder."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from gnn_numba import InputError, migrations
from gnn_numba.instrumentation.pages.folders import write_csv
from gnn_numba.instrumentation.pages.page import Page, csv_link, literal

from ..paper_costs import scaling
from . import analysis, corrected, costs, depth, learning, rules, tasks, worth
from .claims import CLAIMS, STATEMENTS, verdicts
from .verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_RUN

Data = dict[str, pd.DataFrame]
"""The rows of each experiment that was run."""
Sections = tuple[tuple[str, str, Callable[[Page, pd.DataFrame], None]], ...]
"""Each section's heading, its experiment, and what writes it."""
_ON_DEPTH: Sections = (
    ("Against networks of a fixed depth", "worth", worth.add_section),
    ("The exact, the truncated and the unrolled gradient", "gradients", depth.add_gradients),
    ("How fast the loops converge, and how far a label acts", "traces", depth.add_traces),
    ("Long chains", "reach", depth.add_reach),
)
_AFTER_THE_CLAIMS: Sections = (
    ("What the table leaves out, and where it is not tight", "scaling", costs.add_hidden_work),
    ("What other solvers save", "solvers", costs.add_solvers),
    ("Memory", "memory", costs.add_memory),
    ("Predicting a job's cost", "estimates", costs.add_estimates),
    ("Speed against the machine", "roofline", costs.add_roofline),
    ("Speed against JAX and PyTorch", "peers", costs.add_peers),
    ("Subgraph matching", "subgraph", learning.add_subgraph),
    ("Mutagenesis", "mutagenesis", learning.add_mutagenesis),
    ("Web ranking", "ranking", learning.add_ranking),
    ("Power control in a wireless network", "wireless", tasks.add_wireless),
    ("Public benchmarks beside PyTorch Geometric", "benchmarks", tasks.add_benchmarks),
)
_SYMBOLS = {
    "N, E": "the numbers of nodes and of arcs; an undirected edge is two arcs",
    "s, hi": "the size of a node's state, and the number of hidden units",
    "x, l, o, w": "the states, the labels (a node's or an arc's features), the outputs, and the weights",
    "F, G": "the functions that give the states, x = F(x, l), and the outputs, o = G(x, l)",
    "h, f, φ, ρ, g": "the networks in F (h: nonlinear model; f: positional; φ and ρ: linear), and that in G",
    "C_h, C_f, C_φ, C_ρ, C_g": "the number of weights of each, which stands for the cost of a pass through it",
    "FP, BP": "one forward pass, and one backward pass, through such a network",
    "M": "the number of slots for neighbours in the positional model",
    "A, z": "the Jacobian ∂F/∂x, and the gradient of the loss at the states",
    "b, c, d": "the constant term of z's equation, and the gradients of the weights of G and of F",
    "FORWARD, it_f": "the loop that finds x, and its number of steps",
    "BACKWARD, it_b": "the loop that finds z, with the gradients that follow, and its number of steps",
    "tol": "the relative change at which a loop stops",
    "cold, warm": "a start from zero, and one from the result of the epoch before",
    "‖A‖₁, μ": "the largest column norm c_uj of A, and the limit below which training tries to hold it",
    "e, p, β": "the loss, the penalty on columns above μ, and the penalty's weight",
    "t_R, E_R": "the number of offending nodes (those with a column above μ), and of the arcs that leave them",
}
_NEEDS = {
    "mutagenesis": "`gnn-numba reproduce --only mutagenesis --data DIR` with the Mutagenesis data set, which is "
    "missing here",
    "benchmarks": "`gnn-numba reproduce --only benchmarks --data DIR` with the data sets, and the peers extra "
    "installed",
    "peers": "`gnn-numba reproduce --only peers` with the peers extra installed",
}


def _read(folder: Path, name: str) -> pd.DataFrame:
    try:
        return pd.read_csv(folder / f"{name}.csv")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / name}.csv: {error}") from None


def _read_environment(folder: Path) -> pd.DataFrame:
    """A row for each experiment that was run, with its mode and its machine."""
    if not (folder / "environment.csv").exists():
        return pd.DataFrame(columns=["experiment", "mode"])
    return _read(folder, "environment")


def _verdict_text(verdict: str, claim: str, evidence: str) -> str:
    return f"**{verdict.capitalize()}:** {literal(claim)}. {literal(evidence)}"


def _tally(claims: pd.DataFrame) -> str:
    """The verdicts on some statements, as in "3 hold, 1 fails and 2 are inconclusive"."""
    counts = claims["verdict"].value_counts()
    wordings = {
        HOLDS: ("holds", "hold"),
        FAILS: ("fails", "fail"),
        INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
        NOT_RUN: ("was not run", "were not run"),
    }
    found = [f"{counts[name]} {words[int(counts[name] > 1)]}" for name, words in wordings.items() if name in counts]
    return rules.listed(found)


def _add_opening(page: Page, data: Data, claims: pd.DataFrame, is_reduced: bool) -> None:
    """Add the first screen: the answer in plain words, and one figure."""
    page.add(
        "The graph neural network of Scarselli et al. (2009) has no stack of layers. Its nodes pass messages, with the "
        "same weights in every round, until their states stop changing: a fixed point."
    )
    papers = claims[claims["source"] == "paper"]
    answers = worth.answers(data["worth"]) if "worth" in data else []
    answers.append(f"**The paper's analysis of its cost** makes {len(papers)} statements. Measured, {_tally(papers)}.")
    page.bullets(answers)
    if "worth" in data:
        worth.add_figure(page, data["worth"])
    if is_reduced:
        page.add(
            "> **This is a reduced run,** with fewer sizes, seeds and epochs in the sections so marked. `gnn-numba "
            "reproduce --full` runs them all."
        )
    page.contents()


def _add_verdicts(page: Page, claims: pd.DataFrame) -> None:
    """Add the count of the verdicts and each statement that fails: first the paper's, and then our own."""
    page.add(
        "## The paper's analysis in brief",
        "The paper gives the cost of each step of training in its Table II, which is Table 5.2 in Glisic and Lorenzo, "
        "*Artificial Intelligence and Quantum Computing for Advanced Wireless Networks*. The sections from here on use "
        "its symbols.",
    )
    with page.folded("The symbols"):
        page.table("symbols", pd.DataFrame(_SYMBOLS.items(), columns=["symbol", "meaning"]))
    for source, whose in (("paper", "The paper's claims"), ("ours", "Our own settings, conditions and bounds")):
        rows = claims[claims["source"] == source]
        page.add(f"**{whose}** make {len(rows)} statements, of which {_tally(rows)}.")
        failures = rows[rows["verdict"] == FAILS]
        if len(failures):
            page.bullets([_verdict_text(row.verdict, row.claim, row.evidence) for row in failures.itertuples()])


def _add_heading(page: Page, heading: str, experiment: str, data: Data, reduced: set[str]) -> None:
    """Start the section of an experiment, and say so if it was reduced or was not run."""
    page.add(f"{heading} (reduced run)" if experiment in reduced else heading)
    if experiment not in data:
        needs = _NEEDS.get(experiment, f"`gnn-numba reproduce --only {experiment}`")
        page.add(f"Not run. It needs {needs}.")


def _add_sections(page: Page, sections: Sections, data: Data, reduced: set[str]) -> None:
    for heading, experiment, add_section in sections:
        _add_heading(page, f"## {heading}", experiment, data, reduced)
        if experiment in data:
            add_section(page, data[experiment])


def _add_claims(page: Page, data: Data, claims: pd.DataFrame, reduced: set[str]) -> None:
    page.add(
        "## The claims",
        "Each statement is tested on its own, from the data. A count has no noise. A figure that depends on the seed "
        "or on the clock is a mean over runs, with its 95% interval in brackets. A statement **holds** if the whole "
        "interval passes its test, **fails** if none of it does, and is otherwise **inconclusive**. Data: "
        f"{csv_link('claims')}.",
    )
    for number, claim in enumerate(CLAIMS, 1):
        _add_heading(page, f"### {number}. {claim.title}", claim.source, data, reduced)
        if claim.source not in data:
            continue
        belongs = [owner is claim for owner, _ in STATEMENTS.values()]
        page.add(claim.method)
        page.bullets([_verdict_text(row.verdict, row.claim, row.evidence) for row in claims[belongs].itertuples()])
        claim.draw(page, data[claim.source])


def _seeds_text(data: Data, experiment: str) -> str:
    if experiment not in data or "seed" not in data[experiment]:
        return ""
    return ", ".join(map(str, data[experiment]["seed"].unique()))


def _add_method(page: Page, data: Data, environment: pd.DataFrame) -> None:
    """Add the last section. What all the runs have in common is said once, and the rest is a table."""
    page.add(
        "## Method and machine",
        f"Everything runs in float32. The sweeps take {scaling.STEPS} steps in each loop, give the positional model "
        f"{scaling.SLOTS} slots, and lower μ until {scaling.OFFENDING:.0%} of the nodes exceed it. Times leave out "
        f"compilation, and only their ratios within one run are meaningful. Data: {csv_link('environment')}.",
    )
    runs = environment.drop(columns="seconds", errors="ignore")
    shared = [column for column in runs.columns.drop("experiment") if runs[column].nunique() == 1]
    if shared:
        facts = "; ".join(f"{column} {runs[column].iloc[0]}" for column in shared)
        page.add(f"In every run: {literal(facts)}.")
    seeds = [_seeds_text(data, name) for name in runs["experiment"]]
    with page.folded("The runs"):
        page.table("machine", runs.drop(columns=shared).assign(seeds=seeds))


def build(folder: Path) -> pd.DataFrame:
    """Write report.md, report.html, the figures, claims.csv and exponents.csv. Returns the verdicts."""
    environment = _read_environment(folder)
    modes = dict(zip(environment["experiment"], environment["mode"], strict=True))
    data = {
        name: migrations.experiment(name, _read(folder, name)) for name in modes if (folder / f"{name}.csv").exists()
    }
    reduced = {name for name in data if modes[name] != "full"}
    claims = verdicts(data)
    from_reduced_run = [claim.source in reduced for claim, _ in STATEMENTS.values()]
    claims.loc[from_reduced_run, "evidence"] += " (Reduced run.)"

    page = Page("What a fixed point costs, and when it is worth it")
    _add_opening(page, data, claims, bool(reduced))
    _add_sections(page, _ON_DEPTH, data, reduced)
    _add_verdicts(page, claims)
    if "scaling" in data:
        corrected.add_measured_table(page, data["scaling"])
        corrected.add_corrected_table(page, data["scaling"])
        write_csv(folder / "exponents.csv", analysis.exponents(data["scaling"]))
    _add_claims(page, data, claims, reduced)
    _add_sections(page, _AFTER_THE_CLAIMS, data, reduced)
    _add_method(page, data, environment)

    write_csv(folder / "claims.csv", claims)
    page.write(folder)
    return claims
