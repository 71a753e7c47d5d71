"""Running the experiments, and continuing a run."""

import shutil

import pandas as pd
import pytest

from gnn_numba.experiments.paper_costs import crossover
from gnn_numba.experiments.report import analysis, claims
from gnn_numba.experiments.report.build import build
from gnn_numba.experiments.runner import NAMES, Run, Runner
from tests.support import DATA, ROOT, python

pytestmark = pytest.mark.slow  # counting compiles a second copy of each kernel


def test_every_experiment_runs_and_counts_repeat_exactly(tmp_path):
    runner = Runner(Run("smoke", data=DATA / "mutagenesis-unfriendly" if DATA.is_dir() else None), tmp_path / "a")
    for name in NAMES:
        if name != "peers":
            runner.experiment(name)
    verdicts = build(tmp_path / "a")
    assert (
        len(verdicts) == len(claims.STATEMENTS)
        and claims.NOT_RUN not in set(verdicts["verdict"])
        and verdicts["evidence"].str.endswith("(Reduced run.)").all()
    )
    Runner(Run("smoke"), tmp_path / "b").experiment("scaling")
    first, second = (pd.read_csv(tmp_path / name / "scaling.csv") for name in "ab")
    assert first["flops"].equals(second["flops"]) and first["flops"].equals(first["predicted_flops"])
    assert analysis.exponents(first)["flops_exponent"].equals(analysis.exponents(second)["flops_exponent"])
    memory = pd.read_csv(tmp_path / "a" / "memory.csv")
    not_predicted = memory["bytes"] - memory["predicted_bytes"]  # Python's objects and the kept launches
    assert not_predicted.between(0, 250_000).all()
    build(tmp_path / "b")
    assert "Mutagenesis data set, which is missing" in (tmp_path / "b" / "learning.md").read_text()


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


def test_steps_are_not_reused_after_any_edit(tmp_path):
    for package in ("gnn_numba", "instrumentation", "experiments"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    edited = [
        "gnn_numba/engine/schedules/table.py",
        "gnn_numba/kernels/cuda/blocks.py",
        "instrumentation/formulas/sizes.py",
    ]
    code = f"""
import os, sys
os.chdir(sys.argv[1])
from gnn_numba.experiments.runner import Path, Run, Runner
for name in {[*edited, "nothing.txt"]}:
    print(Runner(Run(), Path()).store.folder)
    open(name, "a").write("#")
"""
    assert len(set(python("-c", code, tmp_path).split())) == 4
