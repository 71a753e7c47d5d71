"""Every statement's rule, on made-up data that must pass it and on made-up data that must fail it."""

import itertools

import numpy as np
import pandas as pd
import pytest

from gnn_numba.engine.instructions import TABLE
from gnn_numba.experiments.report import claims
from gnn_numba.experiments.report.verdicts import FAILS, HOLDS, INCONCLUSIVE


def grid(**columns):
    return pd.DataFrame(itertools.product(*columns.values()), columns=list(columns))


def scaling():
    rows = grid(
        model=["positional", "nonlinear", "linear"],
        sweep=["N", "E", "NE", "s", "hi"],
        size=[4, 8, 16],
        instruction=TABLE,
    )
    rows = rows.assign(
        repeat=0, s=4, hi=8, C=100, t_r=rows["size"], offending_arcs=rows["size"], bound=rows["size"], seconds=1.0
    )
    return rows.assign(flops=rows["size"] * (2 * 16 + 12 * 32 + 10 * 128 + 400.0))


def degrees():
    rows = grid(degrees=["regular", "random", "power-law"], model=["positional", "nonlinear"], seed=range(3))
    cost = np.where((rows["degrees"] == "power-law") & (rows["model"] == "positional"), 9.0, 1.0)
    return rows.assign(flops=cost, seconds=cost, slots=8)


def crossover():
    """All but 7a, which cannot be true together with 7d."""
    rows = grid(s=[2, 4, 16], hi=[2, 8, 32], repeat=range(3))
    return rows.assign(nonlinear=1.0, linear=np.where(rows["s"] > 4, 2.0, 0.5))


def shares():
    rows = grid(graphs=[10, 500], s=[2, 20], seed=range(3), instruction=["transition", "adjoint", "jacobian", "update"])
    cost = rows["instruction"].map({"transition": 3.0, "adjoint": 1.0, "jacobian": 4.0, "update": 1.0})
    return rows.assign(flops=cost, seconds=cost, executions=5)


def traffic():
    """The seconds follow the traffic, and the flops vary apart from it."""
    rows = grid(sweep=["N", "E", "s", "NE"], size=[4, 8, 16], instruction=list(TABLE)[:4], repeat=range(3))
    number = rows["instruction"].map(list(TABLE).index)
    fetched = 1000.0 * rows["size"] * 2**number
    rows = rows.assign(model="linear", memory_bytes=fetched, bound=fetched / 3, cache_bytes=100, activations=0)
    noise = np.random.default_rng(0).uniform(0.97, 1.03, len(rows))
    return rows.assign(flops=rows["size"] * 1e6, seconds=1e-5 * fetched * noise)


def seconds_follow_flops(rows):
    """But in one instruction, whose traffic then misleads a fit to it."""
    return rows.assign(seconds=1e-8 * rows["flops"] * np.where(rows["instruction"] == list(TABLE)[2], 1.6, 1))


PASSING = {
    "traffic": traffic(),
    "scaling": scaling(),
    "convergence": grid(model=["linear"], mu=[0.9], graphs=[10], seed=range(3), tol=[1e-3]).assign(
        forward_r2=0.99, backward_r2=0.99, itf_cold=9, itf_warm=2, itb=9
    ),
    "penalty": grid(beta=[1.0, 1000.0], seed=range(3), t_r=[0, 0, 3]),
    "degrees": degrees(),
    "crossover": crossover(),
    "shares": shares(),
}


def times(column, factor, where):
    """Multiply a column by a number or by another column, in some rows."""
    return lambda rows: rows.assign(**{column: rows[column] * np.where(rows.eval(where), rows.get(factor, factor), 1)})


BREAKS = {
    "1a": times("flops", "size", "instruction == 'penalty_gradient' and sweep == 'E' and model == 'positional'"),
    "1b": times("flops", "size", "instruction == 'adjoint' and sweep == 'NE' and model == 'linear'"),
    "2a": times("flops", "size", "sweep == 'N' and model == 'linear'"),
    "2b": times("flops", "size", "sweep == 'E' and model == 'nonlinear'"),
    "2c": times("flops", "size", "sweep == 'hi' and model == 'positional'"),
    "2d": times("flops", "size", "instruction == 'linear_setup' and sweep == 's' and model == 'linear'"),
    "2e": times("flops", "size", "instruction == 'transition' and sweep == 's' and model == 'nonlinear'"),
    "3a": lambda rows: rows.assign(forward_r2=0.9),
    "3b": lambda rows: rows.assign(backward_r2=0.9),
    "3c": lambda rows: rows.assign(itf_cold=16),
    "3d": lambda rows: rows.assign(itf_warm=16),
    "3e": lambda rows: rows.assign(itb=16),
    "4a": lambda rows: rows.assign(t_r=np.where(rows["beta"] > 1, 3 - rows["t_r"], rows["t_r"])),  # 0 in a third
    "4b": times("t_r", 2, "beta > 1"),
    "4c": lambda rows: rows.assign(t_r=rows["t_r"] + (rows["beta"] == 1)),
    "4d": times("t_r", 2, "beta == 1"),
    "5a": times("flops", 2.5, "sweep == 's' and size == 16"),
    "5b": lambda rows: times("flops", 4, "sweep == 'E'")(times("offending_arcs", 4, "sweep == 'E'")(rows)),
    "6a": times("flops", 3, "degrees == 'regular' and model == 'positional'"),
    "6b": times("seconds", 3, "degrees == 'regular' and model == 'nonlinear'"),
    "6c": times("flops", 3, "degrees == 'random' and model == 'positional'"),
    "6d": times("seconds", 3, "degrees == 'random' and model == 'positional'"),
    "6e": lambda rows: rows.assign(flops=1.0),
    "7a": lambda rows: rows.assign(linear=np.where((rows["s"] == 16) & (rows["hi"] == 32), 1.1, 0.5)),
    "7b": times("linear", 3, "s == 4 and hi == 8"),
    "7c": times("linear", 3, "s == 4 and hi == 2"),
    "7d": times("linear", 0.3, "s == 16 and hi == 32"),
    "8a": times("seconds", 3, "s == 2 and instruction == 'adjoint'"),
    "8b": times("seconds", 5, "s == 20 and instruction == 'adjoint'"),
    "8c": times("flops", 5, "s == 20 and instruction == 'adjoint'"),
    "9a": times("memory_bytes", "size", "sweep == 's' and instruction == 'output'"),
    "9b": seconds_follow_flops,
    "9c": seconds_follow_flops,
}


@pytest.mark.parametrize("key", claims.STATEMENTS)
def test_each_rule_can_hold_and_can_fail(key):
    claim, text = claims.STATEMENTS[key]
    rows = PASSING[claim.source].assign(linear=0.5) if key == "7a" else PASSING[claim.source]
    assert (claim.statements[text](rows).verdict, claim.statements[text](BREAKS[key](rows)).verdict) == (HOLDS, FAILS)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("4a", lambda rows: rows.assign(t_r=np.where(rows["seed"] == 0, 1, rows["t_r"]))),
        ("4a", lambda rows: rows[rows["seed"] == 0]),
        ("7b", times("linear", 2.2, "repeat == 0")),
        ("7b", lambda rows: rows[rows["repeat"] == 0].assign(linear=0.8)),
        ("7d", lambda rows: rows[rows["s"] < 16]),
        ("8a", times("seconds", 2.5, "seed == 0 and instruction == 'adjoint'")),
    ],
)
def test_noise_that_could_flip_a_verdict_makes_it_inconclusive(key, change):
    claim, text = claims.STATEMENTS[key]
    assert claim.statements[text](change(PASSING[claim.source])).verdict == INCONCLUSIVE
