"""The networks of a fixed depth, and their counted forward passes."""

import pytest

from tests.support import awkward_graph, require_extra

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Sparse")]  # it needs PyTorch Geometric


@pytest.mark.parametrize("model", ["GCN", "GraphSAGE", "MPNN"])
def test_the_counted_pass_gives_pytorchs_outputs_and_each_layer_costs_the_same(model, monkeypatch):
    require_extra("torch_geometric", "peers")
    from gnn_numba.experiments.ours.peers import counted, fixed_depth

    graph = awkward_graph(20, 50, 3, 2)
    choices = {"width": 4, "dropout": 0.0, "aggregation": "mean"}
    networks = [fixed_depth.FixedDepthNetwork(model, graph, 2, choices | {"depth": depth}) for depth in (1, 2, 3)]
    one, two, three = (network.cost(graph)[0] for network in networks)
    assert three - two == pytest.approx(two - one, rel=0.2) and two - one >= 2 * graph.num_nodes * 4

    monkeypatch.setattr(counted, "add_product", lambda out, *_: out)
    with pytest.raises(AssertionError, match="differs from PyTorch's"):
        networks[0].cost(graph)
