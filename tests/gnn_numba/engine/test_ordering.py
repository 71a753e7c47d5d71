"""Connected components and colourings."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnn_numba import GNN, Graph
from gnn_numba.engine import ordering
from tests.support import (
    assert_same_weights,
    awkward_graph,
)


@given(st.integers(1, 300), st.integers(0, 600), st.integers(0, 99))
def test_components_and_colours(nodes, arcs, seed):
    graph = awkward_graph(nodes, arcs, seed=seed)
    (source, target), colour, expected = graph.edge_index, ordering.colours(graph), graph.components()
    assert (colour[source] != colour[target])[source != target].all()
    assert (ordering.components(graph) == np.unique(expected, return_index=True)[1][expected]).all()


@pytest.fixture
def shuffled_grid(monkeypatch):
    """Two grids and some lone nodes, in no order. Limits are lowered so that they count as large."""
    monkeypatch.setattr(ordering, "_NEAR", 40)
    rng = np.random.default_rng(0)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(15, 20))
    arcs = np.array(grid.to_directed().edges).T
    arcs = np.hstack([arcs, arcs[:, ::3] + 300])
    new = rng.permutation(610)
    labels = rng.normal(size=(610, 2)), rng.normal(size=arcs.shape[1])
    return Graph(new[arcs], *labels, np.argsort(new) // 300)


@pytest.mark.parametrize(
    "options", [{"dropout": 0.2}, {"kind": "linear"}, {"kind": "positional"}, {"readout": "sum"}], ids=str
)
def test_renumbering_changes_no_result_and_no_checkpoint(options, shuffled_grid, monkeypatch, tmp_path):
    graph = shuffled_grid
    y = np.arange(3.0) if "readout" in options else graph.node_labels[:, 0] ** 2
    rows = np.random.default_rng(1).permutation(len(y))
    run = {"train": rows[::2], "validation": rows[1::2], "optimizer": "adam"}

    def fit(least, **settings):
        monkeypatch.setattr(ordering, "LEAST_TO_RENUMBER", least)
        assert (ordering.renumbered(graph) is None) == (least > graph.num_nodes)
        model = GNN(dtype="float64", **options)
        return model, model.fit(graph, y, **run, **settings)

    expected, history = fit(10**6, epochs=10)
    fit(1, epochs=5, checkpoint=tmp_path / "run")
    for model, found in (fit(1, epochs=10), fit(10**6, epochs=10, checkpoint=tmp_path / "run", resume=True)):
        assert_same_weights(model.get_weights(), expected.get_weights(), 1e-9)
        assert found["itf"].tolist() == history["itf"].tolist()


def test_renumbered_nodes_keep_their_names_and_a_random_graph_its_order(shuffled_grid, monkeypatch):
    monkeypatch.setattr(ordering, "LEAST_TO_RENUMBER", 1)
    graph, order = ordering.renumbered(shuffled_grid)
    assert [graph.node_name(k) for k in range(9)] == [shuffled_grid.node_name(k) for k in order[:9]]
    assert ordering.renumbered(graph) is None and ordering.renumbered(awkward_graph(2000, 16_000)) is None
