"""One epoch of each model as one jitted JAX function. Label terms are computed once, outside the loops."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

Arrays = dict[str, jax.Array]
Model = tuple[Callable[[jax.Array], jax.Array], Callable[[jax.Array], jax.Array]]
"""F and c_uj, as functions of the states."""


def _net(w: Arrays, name: str, x: jax.Array) -> jax.Array:
    """The network of this name, which has one hidden layer."""
    return jnp.tanh(x @ w[f"{name}.W0"].T + w[f"{name}.b0"]) @ w[f"{name}.W1"].T + w[f"{name}.b1"]


def _by_target(rows: jax.Array, data: Arrays) -> jax.Array:
    """Sum the rows of the arcs into each node."""
    return jax.ops.segment_sum(rows, data["target"], len(data["labels"]), indices_are_sorted=True)


def _pairs(data: Arrays) -> jax.Array:
    """For each arc, the labels of its target and of its source."""
    return jnp.concatenate([data["labels"][data["target"]], data["labels"][data["source"]]], 1)


def _norms(slopes: jax.Array, last: jax.Array, first: jax.Array, sources: jax.Array, nodes: int) -> jax.Array:
    """c_uj, from tanh′ (rows, hi) and the first layer's state weights (hi, slots, s)."""
    s = len(last)
    paths = last.T[:, None, :, None] * first[:, :, None, :]
    blocks = (slopes @ paths.reshape(len(paths), -1)).reshape(-1, s, s)
    return jax.ops.segment_sum(jnp.abs(blocks).sum(1), sources.ravel(), nodes)


def _nonlinear(w: Arrays, data: Arrays, mu: float, factored: bool) -> Model:
    first = w["transition.W0"]
    last = w["transition.W1"]
    labels = data["labels"]
    source = data["source"]
    s = len(last)
    of_x, of_target, of_source = jnp.split(first, [s, s + labels.shape[1]], 1)
    # The labels' share of the hidden layer: for each node in the factored form, and for each arc in the other.
    own = labels @ of_target.T + w["transition.b0"]
    sent = labels @ of_source.T
    fixed = _pairs(data) @ first[:, s:].T + w["transition.b0"]

    def hidden(x: jax.Array) -> jax.Array:
        if factored:
            return jnp.tanh((x @ of_x.T + sent)[source] + own[data["target"]])
        return jnp.tanh(x[source] @ of_x.T + fixed)

    def step(x: jax.Array) -> jax.Array:
        if factored:
            return _by_target(hidden(x), data) @ last.T + data["in_degree"][:, None] * w["transition.b1"]
        return _by_target(hidden(x) @ last.T + w["transition.b1"], data)

    def norms(x: jax.Array) -> jax.Array:
        return _norms(1 - hidden(x) ** 2, last, of_x[:, None], source, len(labels))

    return step, norms


def _linear(w: Arrays, data: Arrays, mu: float) -> Model:
    s = len(w["forcing.b1"])
    source = data["source"]
    forcing = _net(w, "forcing", data["labels"])
    entries = jnp.tanh(_net(w, "transition", _pairs(data)))
    scale = mu / s / data["out_degree"][source]
    blocks = (entries * scale[:, None]).reshape(-1, s, s)

    def step(x: jax.Array) -> jax.Array:
        return _by_target(jnp.einsum("aij,aj->ai", blocks, x[source]), data) + forcing

    def norms(x: jax.Array) -> jax.Array:
        return jnp.zeros(1)  # the scale keeps every norm below μ, so there is no penalty

    return step, norms


def _positional(w: Arrays, data: Arrays, mu: float) -> Model:
    first = w["transition.W0"]
    last = w["transition.W1"]
    labels = data["labels"]
    slots = data["slots"]
    nodes, width = labels.shape
    s = len(last)
    by_slot = first[:, width:].reshape(len(first), slots.shape[1], -1)

    def in_slots(rows: jax.Array, weights: jax.Array) -> jax.Array:
        padded = jnp.concatenate([rows, jnp.zeros_like(rows[:1])])  # an empty slot holds the index `nodes`
        return padded[slots].reshape(nodes, -1) @ weights.reshape(len(weights), -1).T

    fixed = labels @ first[:, :width].T + in_slots(labels, by_slot[:, :, s:]) + w["transition.b0"]

    def hidden(x: jax.Array) -> jax.Array:
        return jnp.tanh(in_slots(x, by_slot[:, :, :s]) + fixed)

    def step(x: jax.Array) -> jax.Array:
        return hidden(x) @ last.T + w["transition.b1"]

    def norms(x: jax.Array) -> jax.Array:
        return _norms(1 - hidden(x) ** 2, last, by_slot[:, :, :s], slots, nodes)

    return step, norms


_FORMS: dict[str, dict[str, Callable[[Arrays, Arrays, float], Model]]] = {
    "nonlinear": {"per arc": partial(_nonlinear, factored=False), "factored": partial(_nonlinear, factored=True)},
    "linear": {"per arc": _linear},
    "positional": {"per node": _positional},
}


@partial(jax.jit, static_argnames=("model", "steps"))
def _epoch(model: Callable[[Arrays, Arrays, float], Model], steps: int, w: Arrays, data: Arrays, mu: float) -> Arrays:
    """FORWARD, BACKWARD and the penalty. Returns the gradient."""
    step, _ = model(w, data, mu)
    x = jax.lax.fori_loop(0, steps, lambda _, x: step(x), data["x"])

    def loss(w: Arrays, x: jax.Array) -> jax.Array:
        return ((_net(w, "output", jnp.concatenate([x, data["labels"]], 1)) - data["y"]) ** 2).sum()

    c, b = jax.grad(loss, (0, 1))(w, x)
    _, along_x = jax.vjp(step, x)
    z = jax.lax.fori_loop(0, steps, lambda _, z: along_x(z)[0] + b, jnp.zeros_like(b))

    def through_states_and_penalty(w: Arrays) -> jax.Array:
        step, norms = model(w, data, mu)
        return (z * step(x)).sum() + (jax.nn.relu(norms(x) - mu) ** 2).sum()

    return jax.tree.map(jnp.add, c, jax.grad(through_states_and_penalty)(w))


def prepare(
    kind: str, steps: int, weights: dict[str, np.ndarray], data: dict[str, np.ndarray], mu: float, backend: str
) -> dict[str, Callable[[], Arrays]]:
    """For each form of the model, a function that runs one epoch and returns the gradient when it is done."""
    jax.config.update("jax_default_matmul_precision", "highest")  # a GPU would otherwise round to TF32
    device = jax.devices("gpu" if backend == "cuda" else "cpu")[0]
    w, arrays = jax.device_put((weights, data), device)

    def run(model: Callable[[Arrays, Arrays, float], Model]) -> Arrays:
        return jax.block_until_ready(_epoch(model, steps, w, arrays, mu))

    return {name: partial(run, model) for name, model in _FORMS[kind].items()}
