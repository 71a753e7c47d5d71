import numpy as np
import pandas as pd
import pytest

from gnn_numba import ConvergenceError, ConvergenceWarning, InputError, read
from gnn_numba.data.splits import Splitter
from gnn_numba.model import model_of
from gnn_numba.options import Options
from gnn_numba.training.evaluation import Experiment
from gnn_numba.training.trainer import Settings
from tests.support import SAMPLE, assert_same_weights

EDGES, NODES = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("edges", "nodes"))


def splitter(nodes, seed=0):
    dataset = read(EDGES, nodes=nodes)
    return dataset, dataset.targets()[0], Splitter(dataset, *dataset.targets(), seed)


def test_folds_are_disjoint_stratified_and_seeded():
    _, y, source = splitter(NODES.drop(columns="graph"))
    folds = source.folds(5)
    assert (sum(fold.test.astype(int) for fold in folds) == 1).all()
    assert all(
        (fold.train.astype(int) + fold.validation + fold.test == 1).all() and fold.validation.any() for fold in folds
    )
    assert np.ptp([(y[fold.test] == y[0]).sum() for fold in folds]) <= 1
    assert (folds[0].test == source.folds(5)[0].test).all()
    assert (folds[0].test != splitter(NODES.drop(columns="graph"), 1)[2].folds(5)[0].test).any()


def test_held_out_graphs_cannot_reach_the_weights():
    dataset, y, source = splitter(NODES)
    split, outcomes = source.single(), []
    assert not set(NODES["graph"][split.test]) & set(NODES["graph"][~split.test])
    for nodes in (NODES, NODES.assign(weight=np.where(split.test, 1e3, NODES["weight"]))):
        outcomes.append(Experiment(read(EDGES, nodes=nodes), y, split, Options()).train(Settings(20)))
    assert_same_weights(*(outcome.model.weights for outcome in outcomes))
    assert outcomes[0].scores["test_accuracy"] != outcomes[1].scores["test_accuracy"]


@pytest.mark.parametrize("readout", [None, "mean", "sum"])
def test_regression_predicts_in_the_users_units(readout):
    graphs = 5e4 + 1e5 * NODES.groupby("graph")["weight"].agg(readout).rename("y").to_frame() if readout else None
    dataset = read(
        EDGES, nodes=NODES.drop(columns="y") if readout else NODES.assign(y=5e4 + 1e5 * NODES["weight"]), graphs=graphs
    )
    y, known = dataset.targets("regression")
    split = Splitter(dataset, y, known, 0).single()
    outcome = Experiment(dataset, y, split, Options(readout=readout)).train(Settings(150))
    errors = (model_of(outcome.model).predict(dataset) - y)[split.test]
    assert (
        outcome.scores["test_rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
        and outcome.scores["test_rmse"] < 0.5 * y.std()
    )


def test_a_held_out_graph_without_a_fixed_point_does_not_lose_the_training():
    clique = np.argwhere(~np.eye(30, dtype=bool)) + 40
    pairs = np.c_[np.arange(40), np.arange(40) ^ 1]
    edges = pd.DataFrame(np.r_[pairs, clique], columns=["source", "target"])
    split = ["train"] * 30 + ["test"] * 40
    dataset = read(
        edges, nodes=pd.DataFrame({"id": range(70), "f": np.sin(range(70)), "y": np.cos(range(70)), "split": split})
    )
    experiment = Experiment.usual(dataset, Options(hidden=()))
    with pytest.warns(ConvergenceWarning, match="grow without end.*count it as guessed"):
        outcome = experiment.train(Settings(20))
    assert outcome.scores["test_rmse"] < 1.5
    with pytest.raises(ConvergenceError):
        model_of(outcome.model).predict(dataset)


def test_a_class_weight_may_name_a_class_that_only_the_test_part_has():
    dataset, y, source = splitter(NODES.drop(columns="graph"))
    split = source.single()
    y = np.asarray(y).astype(str).astype(object)
    y[np.flatnonzero(split.test)[0]] = "rare"
    experiment = Experiment(dataset, y.astype(str), split, Options())
    weighted, plain = (experiment.train(Settings(2, class_weight={y[0]: 2} | more)) for more in ({"rare": 3}, {}))
    assert_same_weights(weighted.model.weights, plain.model.weights)
    with pytest.raises(InputError, match="names 'misspelt'"):
        experiment.train(Settings(2, class_weight={"misspelt": 3}))
