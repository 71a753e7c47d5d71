import copy
import pickle
import re
import weakref

import numpy as np
import pytest

from gnn_numba import InputError
from gnn_numba.engine import epoch
from tests.support import ROOT, assert_close, awkward_graph, python, require_extra

pytestmark = pytest.mark.slow  # it needs the torch extra


@pytest.fixture
def torch():
    require_extra("torch", "torch")
    import torch

    torch.manual_seed(0)
    return torch


def layer_of(*sizes, **options):
    from gnn_numba.torch import FixedPointGNN

    return FixedPointGNN(*sizes, **options)


def tensors(torch, graph):
    return [torch.tensor(each) for each in (graph.node_labels, graph.edge_index, graph.arc_labels, graph.graph_index)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "linear", "readout": "mean"},
        {"kind": "positional", "max_neighbours": 6},
        {"backward": "unrolled", "tol": 0, "max_iter": 2},
    ],
)
def test_gradcheck(torch, options):
    x, arcs, attributes, batch = tensors(torch, awkward_graph(6, 9, 2, 1, graphs=2))
    layer = layer_of(2, 2, 1, state_dim=2, hidden=(2,), output_hidden=(2,), **options).double()
    names, weights = zip(*layer.named_parameters(), strict=True)

    def call(x, attributes, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), (x, arcs, attributes, batch))

    assert torch.autograd.gradcheck(call, (x.requires_grad_(), attributes.requires_grad_(), *weights))


def test_the_penalty_is_the_models_and_forward_runs_once(torch, monkeypatch):
    graph, calls, forward = awkward_graph(30, 90, 2, 1), [], epoch.forward
    layer = layer_of(2, 1, 1, mu=0.005, penalty_weight=2.0).double()
    layer.transition_W0.data[:, :8] *= 20  # initial weights keep every column below mu
    expected = layer.to_model().gradient(graph, np.zeros(30))
    monkeypatch.setattr(epoch, "forward", lambda ops: calls.append(1) or forward(ops))
    loss = layer(*tensors(torch, graph)).square().sum() + layer.penalty()
    loss.backward()
    assert len(calls) == 1 and expected.t_r > 0
    assert loss.item() == pytest.approx(expected.loss + 2 * expected.penalty)
    for name, slope in expected.gradient.items():
        assert_close(getattr(layer, name.replace(".", "_")).grad.numpy(), slope, 1e-9)


def test_a_layer_trains_between_others_under_a_loader(torch, tmp_path):
    require_extra("torch_geometric", "peers")
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader

    paths = [torch.stack([torch.arange(k), torch.arange(k) + 1]) for k in range(2, 8) for _ in range(5)]
    data = [Data(x=torch.randn(len(arcs.T) + 1, 2), edge_index=arcs) for arcs in paths]

    def network():
        return torch.nn.ModuleList([torch.nn.Linear(2, 3), layer_of(3, 4), torch.nn.Linear(4, 1)])

    def run(net, batch):
        return net[2](net[1](net[0](batch.x), batch.edge_index, batch=batch.batch))[:, 0]

    net, losses = network(), []
    step = torch.optim.Adam(net.parameters(), 0.02)
    for batch in (batch for _ in range(30) for batch in DataLoader(data, 10, shuffle=True)):
        step.zero_grad()
        losses.append((run(net, batch)[batch.edge_index[1]] - batch.x[batch.edge_index[0], 0]).square().mean())
        (losses[-1] + net[1].penalty()).backward()
        step.step()
    assert losses[-1] < 0.05 * losses[0] and net[0].weight.grad.any()
    torch.save(net.state_dict(), tmp_path / "state")
    (other := network()).load_state_dict(torch.load(tmp_path / "state"))
    for twin in (other, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert torch.equal(run(twin, batch), run(net, batch))
    with pytest.raises(InputError, match="takes 3 node labels"):
        net[1](batch.x, batch.edge_index)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['torch'] = None\ntry: import gnn_numba.torch\nexcept ImportError as e: print(e)"
    assert "gnn-numba[torch]" in python("-c", code)


def test_the_recipes_run_as_written(torch):
    require_extra("sklearn", "sklearn")
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text())), names := {})
    assert names["embeddings"].shape == (400, 4) and names["loss"].isfinite()


def small_problem(torch):
    x, arcs, _, _ = tensors(torch, awkward_graph(6, 9))
    return layer_of(2, 1, dtype="float64", mu=0.01), x.requires_grad_(), arcs


def test_a_second_derivative_is_an_error_and_not_zero(torch):
    layer, x, arcs = small_problem(torch)

    def energy(x):
        return layer(x, arcs).sum() + x.square().sum()

    (forces,) = torch.autograd.grad(energy(x), x, create_graph=True)
    assert torch.equal(forces, torch.autograd.grad(energy(x), x)[0])
    (slope,) = torch.autograd.grad(layer.penalty(), layer.transition_W0, create_graph=True)
    uses = [
        lambda: forces.square().sum().backward(),
        lambda: (slope.square().sum() + layer.transition_W0.sum()).backward(),
        lambda: torch.autograd.functional.jvp(energy, x, torch.ones_like(x)),
        lambda: torch.autograd.functional.hessian(energy, x),
    ]
    for use in uses:
        with pytest.raises(RuntimeError, match="first derivatives only"):
            use()


def test_the_layer_runs_under_torch_compile(torch):
    layer, x, arcs = small_problem(torch)

    def loss(x):
        return layer(2 * x, arcs).square().sum() + layer.penalty()

    wanted = (x, layer.transition_W0)
    compiled = torch.autograd.grad(torch.compile(loss, backend="aot_eager")(x), wanted)
    for found, expected in zip(compiled, torch.autograd.grad(loss(x), wanted), strict=True):
        assert_close(found.numpy(), expected.numpy(), 1e-12)


def test_backward_frees_the_solve_unless_the_graph_is_retained(torch):
    layer, x, arcs = small_problem(torch)
    loss = layer(x, arcs).sum()
    solve = weakref.ref(layer._latest)
    layer(x, arcs)
    loss.backward(retain_graph=True)
    first = x.grad.clone()
    loss.backward()
    assert torch.equal(x.grad, 2 * first) and solve() is None
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused_and_does_not_freeze_the_outputs(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    layer, x, arcs = small_problem(torch)
    outputs = layer(x, arcs)
    traces = [
        lambda: make_fx(layer)(x, arcs),
        lambda: torch.jit.trace(layer, (x, arcs), check_trace=False),
        lambda: torch.export.export(layer, (x, arcs)),
        lambda: make_fx(lambda cotangent: torch.autograd.grad(outputs, x, cotangent))(torch.ones_like(outputs)),
        lambda: make_fx(lambda scale: scale * layer.penalty())(x),
    ]
    for trace in traces:
        with pytest.raises(RuntimeError, match="cannot be traced"):
            trace()
