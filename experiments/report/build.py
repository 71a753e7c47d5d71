"""Put the report and its linked pages together from the CSV files in a folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gnn_numba import InputError, migrations
from gnn_numba.instrumentation.pages.folders import write_csv
from gnn_numba.instrumentation.pages.page import Page, csv_link, link_to, literal

from ..paper_costs import scaling
from . import analysis, claim_figures, corrected, costs, depth, learning, rules, tasks, worth
from .claims import CLAIMS, STATEMENTS, Section, verdicts
from .verdicts import FAILS, HOLDS, INCONCLUSIVE


class LinkedPage(NamedTuple):
    """A page beside the report."""

    title: str
    parts: tuple[Section, ...]


_ON_TRAFFIC = tuple(claim for claim in CLAIMS if claim.source == "traffic")
_OF_THE_PAPER = tuple(claim for claim in CLAIMS if claim not in _ON_TRAFFIC)
LINKED_PAGES = {
    "evidence": LinkedPage(
        "How each claim was tested",
        (
            *_OF_THE_PAPER,
            Section("What the table leaves out, and where it is not tight", "scaling", costs.add_hidden_work),
            Section("Memory", "memory", costs.add_memory),
        ),
    ),
    "worth": LinkedPage(
        "Is the fixed point worth its cost?",
        (
            Section("Against networks of a fixed depth", "worth", worth.add_section),
            Section("The exact, the truncated and the unrolled gradient", "gradients", depth.add_gradients),
            Section("How fast the loops converge, and how far a label acts", "traces", depth.add_traces),
            Section("Long chains", "reach", depth.add_reach),
        ),
    ),
    "learning": LinkedPage(
        "The learning experiments",
        (
            Section("Subgraph matching", "subgraph", learning.add_subgraph),
            Section("Mutagenesis", "mutagenesis", learning.add_mutagenesis),
            Section("Web ranking", "ranking", learning.add_ranking),
            Section("Public benchmarks beside PyTorch Geometric", "benchmarks", tasks.add_benchmarks),
            Section("Power control in a wireless network", "wireless", tasks.add_wireless),
        ),
    ),
    "speed": LinkedPage(
        "The speed of this implementation",
        (
            Section("Speed against JAX and PyTorch", "peers", costs.add_peers),
            Section("Speed against the machine", "roofline", costs.add_roofline),
            Section("What other solvers save", "solvers", costs.add_solvers),
            Section("Predicting a job's cost", "estimates", costs.add_estimates),
            *_ON_TRAFFIC,
        ),
    ),
}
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


@dataclass(frozen=True)
class _Results:
    """What a folder holds."""

    environment: pd.DataFrame
    """A row for each experiment that was run, with its mode and its machine."""
    data: dict[str, pd.DataFrame]
    """The rows of each experiment that was run."""
    reduced: set[str]
    claims: pd.DataFrame
    """A row for each of the `STATEMENTS`, in their order."""

    @classmethod
    def read(cls, folder: Path) -> "_Results":
        has_run = (folder / "environment.csv").exists()
        environment = _read(folder, "environment") if has_run else pd.DataFrame(columns=["experiment", "mode"])
        modes = dict(zip(environment["experiment"], environment["mode"], strict=True))
        present = [name for name in modes if (folder / f"{name}.csv").exists()]
        data = {name: migrations.experiment(name, _read(folder, name)) for name in present}
        reduced = {name for name in data if modes[name] != "full"}
        claims = verdicts(data)
        claims.loc[[claim.source in reduced for claim, _ in STATEMENTS.values()], "evidence"] += " (Reduced run.)"
        return cls(environment, data, reduced, claims)

    def on(self, claims: Iterable[Section]) -> pd.DataFrame:
        """The rows of the statements of some claims."""
        chosen = list(claims)
        return self.claims[[claim in chosen for claim, _ in STATEMENTS.values()]]

    def open_section(self, page: Page, heading: str, experiment: str) -> bool:
        """Start the section of an experiment, and return whether that was run."""
        page.add(f"## {heading}")
        if experiment in self.reduced:
            page.add("*From a reduced run.*")
        if experiment not in self.data:
            needs = _NEEDS.get(experiment, f"`gnn-numba reproduce --only {experiment}`")
            page.add(f"Not run. It needs {needs}.")
        return experiment in self.data


def _with_verdicts(rows: pd.DataFrame) -> list[str]:
    return [
        f"**{row.verdict.capitalize()}:** {literal(row.claim)}. {literal(row.evidence)}" for row in rows.itertuples()
    ]


def _heading_of(section: Section) -> str:
    return f"{CLAIMS.index(section) + 1}. {section.title}" if section.statements else section.title


def _add_statements(page: Page, results: _Results, verdict: str) -> None:
    """List the paper's statements that have this verdict, claim by claim."""
    items = []
    for claim in _OF_THE_PAPER:
        rows = results.on([claim]).query("source == 'paper' and verdict == @verdict")
        lines = [f"\n  - *{literal(row.claim)}.* {literal(row.evidence)}" for row in rows.itertuples()]
        if lines:
            items.append(link_to(f"**{claim.title}**", "evidence", _heading_of(claim)) + "".join(lines))
    page.bullets(items or ["Nothing in this run."])


def _add_method(page: Page, results: _Results, experiments: set[str], name: str) -> None:
    """Add a page's last section. What all its runs have in common is said once, and the rest is a table."""
    page.add("## Method and machine")
    if "scaling" in experiments:
        page.add(
            f"The sweeps take {scaling.STEPS} steps in each loop, on random graphs of the most even degrees. "
            f"They give the positional model {scaling.SLOTS} slots, and lower μ until {scaling.OFFENDING:.0%} of the "
            "nodes exceed it. Where nodes far outnumber arcs, fewer do, or none. "
            "A multiplication and an addition are one flop each, and a tanh is not counted."
        )
    page.add(
        "The models run in float32. A count has no noise. Unless the text says otherwise, a figure that depends on "
        "the seed or on the clock is a mean over runs, with its 95% interval in brackets. "
        "Times leave out compilation, and only their ratios within one "
        f"run are meaningful. Data: {csv_link('environment')}."
    )
    runs = results.environment.drop(columns="seconds", errors="ignore")
    runs = runs[runs["experiment"].isin(experiments & results.data.keys())]
    shared = [column for column in runs.columns.drop("experiment") if runs[column].nunique() == 1]
    if shared:
        page.add(f"In every run: {literal('; '.join(f'{column} {runs[column].iloc[0]}' for column in shared))}.")
    seeds = [results.data[each].get("seed", pd.Series()).nunique() for each in runs["experiment"]]
    with page.folded("The runs"):
        page.table(f"machine-{name}", runs.drop(columns=shared).assign(seeds=seeds))


def _cost_analysis(results: _Results) -> Page:
    """The report itself."""
    data = results.data
    page = Page("What the original graph neural network costs")
    page.add(
        "In the graph neural network of Scarselli et al. (2009), nodes pass messages, with the same weights in every "
        "step, until their states stop changing: a fixed point. A second loop of the same kind gives the gradient."
    )
    if results.open_section(page, "Table 5.2, measured", "scaling"):
        corrected.add_measured_table(page, data["scaling"])
    with page.folded("The symbols"):
        page.table("symbols", pd.DataFrame(_SYMBOLS.items(), columns=["symbol", "meaning"]))
    page.add(f"Other pages: {' · '.join(link_to(each.title, name) for name, each in LINKED_PAGES.items())}")
    if results.reduced:
        page.add("> **This is a reduced run,** with fewer sizes, seeds and epochs. `make report-full` runs them all.")

    if results.open_section(page, "Cost against size", "scaling"):
        claim_figures.add_growth(page, data["scaling"])
    if results.open_section(page, "The steps of the two loops", "convergence"):
        page.add(rules.steps_in_words(data["convergence"]))
        claim_figures.add_loops(page, data["convergence"])
    if results.open_section(page, "Table 5.2, corrected", "scaling"):
        corrected.add_corrected_table(page, data["scaling"])

    page.add(
        "## What the paper gets right",
        "Each claim of the paper's analysis is split into single statements, and its title links to their tests. A "
        "statement **holds** if the whole of its interval passes, and **fails** if none of it does. The thresholds "
        "for words such as *usually* are ours. Statements of one claim share their data, so their number means "
        f"nothing. Data: {csv_link('claims')}.",
    )
    _add_statements(page, results, HOLDS)
    page.add("## Where the paper's analysis fails")
    _add_statements(page, results, FAILS)
    page.add("## What this run cannot decide")
    _add_statements(page, results, INCONCLUSIVE)
    page.add(
        "## Our own conjectures",
        "The paper does not make these statements. They were written with earlier measurements in view. Those on "
        f"memory traffic are {link_to('on the page on speed', 'speed', _heading_of(_ON_TRAFFIC[0]))}.",
    )
    page.bullets(_with_verdicts(results.on(_OF_THE_PAPER).query("source == 'ours'")))
    _add_method(page, results, {claim.source for claim in _OF_THE_PAPER}, "report")
    return page


def _linked_page(name: str, results: _Results) -> Page:
    title, parts = LINKED_PAGES[name]
    page = Page(title)
    page.add(f"This page goes with {link_to('the cost analysis', 'report')}, which explains the model and its symbols.")

    for part in parts:
        if not results.open_section(page, _heading_of(part), part.source):
            continue
        if part.statements:
            page.add(part.method)
            page.bullets(_with_verdicts(results.on([part])))
        if part.draw:
            part.draw(page, results.data[part.source])
    _add_method(page, results, {part.source for part in parts}, name)
    return page


def build(folder: Path) -> pd.DataFrame:
    """Write every page, with the figures, claims.csv and exponents.csv. Returns the verdicts."""
    results = _Results.read(folder)
    write_csv(folder / "claims.csv", results.claims)
    if "scaling" in results.data:
        write_csv(folder / "exponents.csv", analysis.exponents(results.data["scaling"]))
    for name in LINKED_PAGES:
        _linked_page(name, results).write(folder, name)
    _cost_analysis(results).write(folder)
    return results.claims
