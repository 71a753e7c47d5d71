"""What a plain `train` learns."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gnn_numba
from gnn_numba import GNN, Graph
from tests.support import SAMPLE, assert_same_weights, awkward_graph, write_files


def train(cli, *words):
    status, out, error = cli("train", *words, "--json")
    assert status == 0, error
    return json.loads(out)


def chains(folder, lengths, of_nodes, of_graphs=None):
    """Directed chains. `of_nodes` makes the nodes' columns from each one's chain and its place there."""
    chain = np.repeat(np.arange(len(lengths)), lengths)
    place = np.concatenate([np.arange(length) for length in lengths])
    later = np.flatnonzero(place)
    tables = {
        "edges": {"source": later - 1, "target": later},
        "nodes": {"id": np.arange(len(chain)), "graph": chain} | of_nodes(chain, place),
    }
    tables |= {"graphs": {"graph": np.arange(len(lengths))} | of_graphs} if of_graphs else {}
    return write_files(folder, **{name: pd.DataFrame(table).to_csv(index=False) for name, table in tables.items()})


@pytest.mark.parametrize(("hops", "seed"), [(5, 0), (10, 1), (30, 2), (30, 3)])
def test_a_class_is_carried_along_a_chain(hops, seed, cli, tmp_path):
    def columns(chain, place):
        noise = np.random.default_rng(seed).normal(size=len(chain))
        return {"x": (place == 0) * (-1) ** chain, "noise": noise, "y": np.where(place == hops, chain % 2, "")}

    assert train(cli, chains(tmp_path, [hops + 1] * 200, columns), "--seed", seed)["test_accuracy"] == 1


def test_a_graphs_size_is_seen_unless_a_readout_is_named(cli, tmp_path):
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 60, 150)
    data = chains(
        tmp_path / "data", lengths, lambda chain, _: {"x": rng.choice(["a", "b"], len(chain))}, {"y": lengths > 40}
    )
    assert train(cli, data, "--out", tmp_path / "model")["test_accuracy"] > 0.95
    model, dataset = gnn_numba.load(tmp_path / "model"), gnn_numba.read(data)
    plain = dataset.graph()
    assert (plain.node_label_dim, model.encoding.node_label_dim) == (2, 3)
    for same in (
        plain,
        dataset.graph_as_trained(model.encoding),
        Graph(plain.edge_index, plain.node_labels, None, plain.graph_index),
    ):
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(dataset))
        outputs, pullback = model.vjp(same)
        assert pullback(outputs)["node_labels"].shape == same.node_labels.shape
    assert "the size of the node's graph" in cli("info", data)[1]

    train(cli, data, "--readout", "mean", "--epochs", 1, "--out", tmp_path / "mean")
    assert gnn_numba.load(tmp_path / "mean").encoding.node_label_dim == 2


def test_the_decay_waits():
    graph = awkward_graph(20, 40)
    weights = []
    for settings in ({}, {"weight_decay": 1e3, "decay_after": 3}, {"weight_decay": 1e3, "decay_after": 2}):
        model = GNN()
        model.fit(graph, np.arange(20) % 2, epochs=3, **settings)
        weights.append(model.get_weights())
    assert_same_weights(weights[0], weights[1])
    assert (weights[0]["output.W0"] != weights[2]["output.W0"]).any()


def test_intervals_over_folds_allow_for_their_overlap(cli):
    result = train(cli, SAMPLE, "--folds", 4, "--epochs", 30)
    leads = [fold["test_accuracy"] - fold["baseline_test_accuracy"] for fold in result["folds"]]
    margin = stats.t.ppf(0.975, 3) * np.std(leads, ddof=1) * np.sqrt(1 / 4 + 1 / 3)
    assert result["lead_interval"] == pytest.approx([np.mean(leads) - margin, np.mean(leads) + margin], abs=0.01)

    low, high = train(cli, SAMPLE, "--folds", 4, "--epochs", 300)["test_accuracy_interval"]
    assert 0.8 < low < 0.995 and high == 1
