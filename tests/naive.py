"""The model in plain NumPy, one arc at a time. It shares no code with the kernels."""

import numpy as np


def mlp(w, name, inputs, tanh_last=False):
    """The outputs, and their Jacobian with respect to the inputs."""
    depth, value, jacobian = sum(key.startswith(f"{name}.W") for key in w), inputs, None
    for k in range(depth):
        value = w[f"{name}.W{k}"] @ value + w[f"{name}.b{k}"]
        jacobian = w[f"{name}.W{k}"] if jacobian is None else w[f"{name}.W{k}"] @ jacobian
        if k < depth - 1 or tanh_last:
            value = np.tanh(value)
            jacobian = (1 - value**2)[:, None] * jacobian
    return value, jacobian


def transition(options, w, graph, x):
    """F(x), and the block A_a of each arc."""
    s, labels, (sources, targets) = options.state_dim, graph.node_labels, graph.edge_index
    new, blocks, tanh = np.zeros_like(x), np.zeros((graph.num_arcs, s, s)), options.state_activation == "tanh"
    for n in range(graph.num_nodes):
        arcs = np.flatnonzero(targets == n)
        if options.kind == "positional":
            inputs, width = np.zeros(w["transition.W0"].shape[1]), s + graph.node_label_dim + graph.arc_label_dim
            filled = np.concatenate(
                [labels[n], *(np.r_[x[sources[a]], labels[sources[a]], graph.arc_labels[a]] for a in arcs)]
            )
            inputs[: len(filled)] = filled
            new[n], jacobian = mlp(w, "transition", inputs, tanh)
            for slot, a in enumerate(arcs):
                blocks[a] = jacobian[:, graph.node_label_dim + slot * width :][:, :s]
            continue
        if options.kind == "linear":
            new[n] = mlp(w, "forcing", labels[n])[0]
        for a, u in zip(arcs, sources[arcs], strict=True):
            inputs = np.concatenate([labels[n], labels[u], graph.arc_labels[a]])
            if options.kind == "linear":
                blocks[a] = (
                    options.mu / (s * np.sum(sources == u)) * mlp(w, "transition", inputs, True)[0].reshape(s, s)
                )
                new[n] += blocks[a] @ x[u]
            else:
                value, jacobian = mlp(w, "transition", np.concatenate([x[u], inputs]), tanh)
                share = 1 / len(arcs) if options.aggregation == "mean" else 1
                new[n] += share * value
                blocks[a] = share * jacobian[:, :s]
    return new, blocks


def dense(graph, blocks):
    s = blocks.shape[1]
    A = np.zeros((graph.num_nodes, s, graph.num_nodes, s))
    for (u, n), block in zip(graph.edge_index.T, blocks, strict=True):
        A[n, :, u] += block
    return A.reshape(graph.num_nodes * s, -1)


def states(options, w, graph):
    """The fixed point, by Newton's method."""
    x = np.zeros((graph.num_nodes, options.state_dim))
    for _ in range(30):
        new, blocks = transition(options, w, graph, x)
        if np.abs(new - x).max() <= 1e-14 * np.abs(new).max():
            break
        x += np.linalg.solve(np.eye(x.size) - dense(graph, blocks), (new - x).ravel()).reshape(x.shape)
    return new


def outputs(options, w, graph, x):
    o = np.array([mlp(w, "output", np.concatenate(row))[0] for row in zip(x, graph.node_labels, strict=True)])
    pool = {"mean": lambda rows: rows.mean(0), "sum": lambda rows: rows.sum(0), "first": lambda rows: rows[0]}
    return (
        np.array([pool[options.readout](o[graph.graph_index == k]) for k in range(graph.num_graphs)])
        if options.readout
        else o
    )


def loss(options, o, y, rows):
    o, y = o[rows], y[rows]
    if y.dtype.kind == "f":
        return ((o - y.reshape(o.shape)) ** 2).sum()
    if options.loss == "squared":
        return ((o - np.where(y[:, None] == (np.arange(o.shape[1]) if o.shape[1] > 1 else 1), 1, -1)) ** 2).sum()
    o = o if o.shape[1] > 1 else np.hstack([0 * o, o])
    return (np.log(np.exp(o).sum(1)) - o[np.arange(len(o)), y]).sum()


def column_norms(options, w, graph, x):
    norms = np.zeros_like(x)
    np.add.at(norms, graph.edge_index[0], np.abs(transition(options, w, graph, x)[1]).sum(1))
    return norms


def penalty(options, w, graph, x):
    return (
        0.0 if options.kind == "linear" else (np.maximum(column_norms(options, w, graph, x) - options.mu, 0) ** 2).sum()
    )
