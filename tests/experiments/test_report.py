import re
import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from experiments import crossover, generators
from experiments.report import analysis, claims
from experiments.report.build import build
from experiments.runner import NAMES, Run, Runner
from tests.support import DATA, ROOT, python


def published(name):
    return pd.read_csv(ROOT / "reports" / f"{name}.csv")


def grown(rows, instruction, sweep, model="nonlinear"):
    """The sweeps, with one instruction's flops growing by one more power of a size."""
    chosen = (rows["instruction"] == instruction) & (rows["sweep"] == sweep) & (rows["model"] == model)
    return rows.assign(flops=rows["flops"].astype(float) * np.where(chosen, rows["size"], 1))


BREAKS = [
    (0, lambda rows: grown(rows, "adjoint", "E")),
    (0, lambda rows: grown(rows, "penalty_gradient", "hi")),
    (1, lambda rows: grown(rows, "transition", "hi")),
    (1, lambda rows: grown(rows, "output", "s", "linear")),
    (2, lambda rows: rows.assign(forward_r2=0.5)),
    (2, lambda rows: rows.assign(itf_cold=60, itf_warm=40)),
    (3, lambda rows: rows.assign(t_r=30)),
    (4, lambda rows: grown(rows, "penalty_gradient", "s")),
    (5, lambda rows: rows.assign(flops=np.where(rows["model"] == "positional", 9, 1))),
    (6, lambda rows: rows.assign(linear=2 * rows["nonlinear"])),
    (
        7,
        lambda rows: rows.assign(
            **dict.fromkeys(("flops", "seconds"), np.where(rows["instruction"] == "adjoint", 99, 1))
        ),
    ),
]
MENDS = [
    (0, lambda rows: rows.assign(flops=2 * rows["bound"])),
    (1, lambda rows: rows.assign(flops=rows["size"])),
    (2, lambda rows: rows.assign(itf_cold=9, itb=9, itf_warm=2, forward_r2=1, backward_r2=1)),
    (3, lambda rows: rows.assign(t_r=rows["epoch"] % 5 // 4)),
    (6, lambda rows: rows.assign(linear=rows["nonlinear"] / 2)),
    (7, lambda rows: rows.assign(seconds=rows["instruction"].map({"transition": 50, "jacobian": 60}).fillna(1))),
]


@pytest.mark.parametrize(
    ("verdict", "number", "change"), [("fails", *case) for case in BREAKS] + [("holds", *case) for case in MENDS]
)
def test_verdicts_follow_the_data(verdict, number, change):
    claim = claims.CLAIMS[number]
    assert claim.rule(change(published(claim.source)))[0] == verdict


def test_the_published_report_is_what_its_csv_files_give(tmp_path):
    for path in (ROOT / "reports").glob("*.csv"):
        shutil.copy(path, tmp_path)
    assert build(tmp_path).equals(published("claims")) and set(published("environment")["mode"]) == {"full"}
    assert (tmp_path / "report.md").read_text() == (ROOT / "reports" / "report.md").read_text()
    sources = re.findall(r'src="(.{5})', (tmp_path / "report.html").read_text())
    assert set(sources) == {"data:"} and len(sources) == len(list((tmp_path / "figures").iterdir()))


def test_every_experiment_runs_and_counts_repeat_exactly(tmp_path):
    runner = Runner(Run("smoke", data=DATA / "mutagenesis-unfriendly" if DATA.is_dir() else None), tmp_path / "a")
    for name in NAMES:
        if name != "peers":
            runner.experiment(name)
    verdicts = build(tmp_path / "a")
    assert (
        len(verdicts) == 8
        and claims.NOT_RUN not in set(verdicts["verdict"])
        and verdicts["evidence"].str.endswith("(Reduced run.)").all()
    )
    Runner(Run("smoke"), tmp_path / "b").experiment("scaling")
    first, second = (pd.read_csv(tmp_path / name / "scaling.csv") for name in "ab")
    assert first["flops"].equals(second["flops"]) and first["flops"].equals(first["predicted_flops"])
    assert analysis.exponents(first)["flops_exponent"].equals(analysis.exponents(second)["flops_exponent"])
    memory = pd.read_csv(tmp_path / "a" / "memory.csv")
    assert (memory["predicted_bytes"] / memory["bytes"]).between(0.8, 1.2).all()
    build(tmp_path / "b")
    assert "Mutagenesis data set, which is missing" in (tmp_path / "b" / "report.md").read_text()


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path, monkeypatch):
    calls = []

    def measure(*args):
        calls.append(args)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return [{"call": len(calls)}]

    monkeypatch.setattr(crossover, "measure", measure)
    with pytest.raises(KeyboardInterrupt):
        Runner(Run("smoke"), tmp_path).experiment("crossover")
    runner = Runner(Run("smoke"), tmp_path)
    runner.experiment("crossover")
    runner.finish(["crossover"])
    assert (
        pd.read_csv(tmp_path / "crossover.csv")["call"].tolist() == [1, 2, 3, 5, 6, 7]
        and not (tmp_path / ".steps").exists()
    )


def test_subgraph_search_agrees_with_networkx():
    rng, found = np.random.default_rng(0), 0
    for seed in range(20):
        graphs = nx.gnp_random_graph(10, 0.4, seed), nx.gnp_random_graph(3, 0.7, seed)
        labels = [rng.integers(2, size=len(graph)) for graph in graphs]
        for graph, values in zip(graphs, labels, strict=True):
            nx.set_node_attributes(graph, dict(enumerate(values)), "label")
        matches = nx.isomorphism.GraphMatcher(*graphs, node_match=lambda a, b: a == b).subgraph_isomorphisms_iter()
        expected = sorted(sorted(match, key=match.get) for match in matches)
        assert (
            sorted(generators.copies(nx.to_numpy_array(graphs[0]), labels[0], nx.to_numpy_array(graphs[1]), labels[1]))
            == expected
        )
        found += len(expected)
    assert found > 50


def test_generated_graphs_are_connected_and_hold_the_pattern():
    graph, y = generators.subgraph_matching(40, 14, 5, seed=1)
    assert graph.components().max() == 39 and ((y.reshape(40, 14) > 0).sum(1) >= 5).all()


def test_steps_are_not_reused_after_any_edit(tmp_path):
    for package in ("gnn_numba", "instrumentation", "experiments"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    edited = ["gnn_numba/engine/schedules/table.py", "gnn_numba/kernels/cuda/blocks.py", "instrumentation/formulas.py"]
    code = f"""
import os, sys
os.chdir(sys.argv[1])
from experiments.runner import Path, Run, Runner
for name in {[*edited, "nothing.txt"]}:
    print(Runner(Run(), Path()).folder)
    open(name, "a").write("#")
"""
    assert len(set(python("-c", code, tmp_path).split())) == 4
