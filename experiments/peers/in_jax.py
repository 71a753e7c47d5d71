"""One epoch of each model as one jitted JAX function. Label terms are computed once, outside the loops."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

Arrays = dict[str, jax.Array]


def _net(w: Arrays, name: str, x: jax.Array) -> jax.Array:
    return jnp.tanh(x @ w[f"{name}.W0"].T + w[f"{name}.b0"]) @ w[f"{name}.W1"].T + w[f"{name}.b1"]


def _norms(slopes: jax.Array, last: jax.Array, first: jax.Array, sources: jax.Array, nodes: int) -> jax.Array:
    """c_uj, from tanh′ (rows, hi) and the first layer's state weights (hi, slots, s)."""
    s = len(last)
    paths = last.T[:, None, :, None] * first[:, :, None, :]
    blocks = (slopes @ paths.reshape(len(paths), -1)).reshape(-1, s, s)
    return jax.ops.segment_sum(jnp.abs(blocks).sum(1), sources.ravel(), nodes)


def _model(kind: str, w: Arrays, data: Arrays, mu: float) -> tuple[Callable[..., jax.Array], Callable[..., jax.Array]]:
    """F and c_uj as functions of the states."""
    labels, source, target, slots = data["labels"], data["source"], data["target"], data["slots"]
    (nodes, width), first, last = labels.shape, w["transition.W0"], w["transition.W1"]
    add_up = partial(jax.ops.segment_sum, segment_ids=target, num_segments=nodes, indices_are_sorted=True)
    pairs = jnp.concatenate([labels[target], labels[source]], 1)
    if kind == "linear":
        s = len(w["forcing.b1"])
        blocks = (jnp.tanh(_net(w, "transition", pairs)) * (mu / s / data["out_degree"][source])[:, None]).reshape(
            -1, s, s
        )
        forcing = _net(w, "forcing", labels)
        return lambda x: add_up(jnp.einsum("aij,aj->ai", blocks, x[source])) + forcing, lambda x: jnp.zeros(1)
    s = len(last)
    if kind == "nonlinear":
        fixed = pairs @ first[:, s:].T + w["transition.b0"]

        def on_arcs(x: jax.Array) -> jax.Array:
            return jnp.tanh(x[source] @ first[:, :s].T + fixed)

        return lambda x: add_up(on_arcs(x) @ last.T + w["transition.b1"]), lambda x: _norms(
            1 - on_arcs(x) ** 2, last, first[:, None, :s], source, nodes
        )
    by_slot = first[:, width:].reshape(len(first), slots.shape[1], -1)

    def in_slots(rows: jax.Array, weights: jax.Array) -> jax.Array:
        padded = jnp.concatenate([rows, jnp.zeros_like(rows[:1])])  # an empty slot holds the index `nodes`
        return padded[slots].reshape(nodes, -1) @ weights.reshape(len(weights), -1).T

    fixed = labels @ first[:, :width].T + in_slots(labels, by_slot[:, :, s:]) + w["transition.b0"]

    def on_nodes(x: jax.Array) -> jax.Array:
        return jnp.tanh(in_slots(x, by_slot[:, :, :s]) + fixed)

    return lambda x: on_nodes(x) @ last.T + w["transition.b1"], lambda x: _norms(
        1 - on_nodes(x) ** 2, last, by_slot[:, :, :s], slots, nodes
    )


@partial(jax.jit, static_argnames=("kind", "steps"))
def _epoch(kind: str, steps: int, w: Arrays, data: Arrays, mu: float) -> Arrays:
    step, _ = _model(kind, w, data, mu)
    x = jax.lax.fori_loop(0, steps, lambda _, x: step(x), data["x"])

    def loss(w: Arrays, x: jax.Array) -> jax.Array:
        return ((_net(w, "output", jnp.concatenate([x, data["labels"]], 1)) - data["y"]) ** 2).sum()

    c, b = jax.grad(loss, (0, 1))(w, x)
    _, along_x = jax.vjp(step, x)
    z = jax.lax.fori_loop(0, steps, lambda _, z: along_x(z)[0] + b, jnp.zeros_like(b))

    def rest(w: Arrays) -> jax.Array:
        step, norms = _model(kind, w, data, mu)
        return (z * step(x)).sum() + (jax.nn.relu(norms(x) - mu) ** 2).sum()

    return jax.tree.map(jnp.add, c, jax.grad(rest)(w))


def prepare(
    kind: str, steps: int, weights: dict[str, np.ndarray], data: dict[str, np.ndarray], mu: float, backend: str
) -> Callable[[], Arrays]:
    """A function that runs one epoch, and returns the gradient when it is done."""
    jax.config.update("jax_default_matmul_precision", "highest")  # a GPU would otherwise round to TF32
    w, data = jax.device_put((weights, data), jax.devices("gpu" if backend == "cuda" else "cpu")[0])
    return lambda: jax.block_until_ready(_epoch(kind, steps, w, data, mu))
