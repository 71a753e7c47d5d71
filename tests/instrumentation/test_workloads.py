"""The families of graphs."""

import pytest

from gnn_numba.instrumentation.workloads import FAMILIES, family_graph


@pytest.mark.parametrize("family", FAMILIES)
def test_families(family):
    graph = family_graph(family, 1000, 6000, 3, 1)
    assert (graph.num_nodes, graph.node_label_dim, graph.arc_label_dim) == (1000, 3, 1)
    assert graph.num_arcs == (2 * (2 * 1000 - 31 - 33) if family == "grid" else 6000)
    least, most = {"regular": (6, 6), "grid": (4, 4), "power-law": (100, 300)}.get(family, (10, 20))
    assert least <= graph.in_degree.max() <= most
    assert (graph.in_degree == graph.out_degree).all() == (family in ("regular", "grid", "geometric"))
    assert family_graph(family, 1, 0, 1).num_arcs == 0
