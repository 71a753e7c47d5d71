"""Sharing out whole graphs among ranks."""

import numpy as np
import pytest

from gnn_numba.parallel import division
from tests.support import awkward_graph


@pytest.mark.parametrize("graphs", [12, 2000])
def test_shares_are_whole_graphs_balanced_by_arcs(graphs):
    graph = awkward_graph(8000, 30_000, graphs=graphs)
    owner = division.balanced_owners(graph, 3, True)
    assert (owner == owner[:graphs][graph.graph_index]).all()
    assert np.ptp(np.bincount(owner, graph.in_degree + 1)) < 0.03 * 10_000
