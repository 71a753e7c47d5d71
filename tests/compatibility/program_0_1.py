"""A user's program, written against release 0.1 and run there. It must never be edited to suit a later one."""

import json
import os
import subprocess
import sys
import warnings

import numpy as np

import gnn_numba
import instrumentation
from gnn_numba import GNN, Graph

rng = np.random.default_rng(0)
arcs, labels = rng.integers(60, size=(2, 150)), rng.normal(size=(60, 3))
y = np.bincount(arcs[1], labels[arcs[0], 0], 60)
graph = Graph(arcs, labels, None, None, [f"n{k}" for k in range(60)])
assert (graph.num_nodes, graph.num_arcs, graph.in_degree.sum(), graph.node_id(1)) == (60, 150, 150, "n1")

model = GNN("nonlinear", state_dim=4, hidden=8, dtype=np.float32, max_iter=200)
history = model.fit(graph, y, range(40), range(40, 50), 60, "adam", 0.02, weight_decay=0.01, patience=50)
assert list(history)[:8] == ["epoch", "loss", "penalty", "itf", "itb", "t_r", "converged", "seconds"]
assert history["loss"].iloc[-1] < history["loss"][0] and history["validation_rmse"].notna().all()
assert model.options.state_dim == 4 and model.classes is None and repr(model).startswith("GNN(state_dim=4")

result = model.with_options(schedule="table").gradient(graph, y, train=np.arange(60) < 40)
assert isinstance(result, gnn_numba.GradientResult) and result.forward_status == gnn_numba.Status.CONVERGED
model.set_weights({name: w - 1e-5 * result.gradient[name] for name, w in model.get_weights().items()})
assert model.gradient(graph, y, range(40)).loss < result.loss
diagnosis = model.diagnose(graph)
assert diagnosis.spectral_radius < 1 and diagnosis.worst_nodes["node"][0][0] == "n" and "‖A‖₁" in str(diagnosis)

model.save("model.gnn")
assert (gnn_numba.load("model.gnn", max_iter=300).predict(graph) == model.predict(graph)).all()
before, graph.node_labels = model.predict(graph), -graph.node_labels
assert (model.predict(graph) != before).any()

table = instrumentation.profile(model, graph, y, 2, train=range(40), optimizer="sgd", learning_rate=0.0)
assert (table["flops"] == table["predicted_flops"]).all() and set(table["epoch"]) == {1, 2}

os.mkdir("data")
with open("data/edges.csv", "w") as file:
    file.write("source,target\n" + "".join(f"{u},{n}\n" for u, n in arcs.T))
with open("data/nodes.csv", "w") as file:
    file.write("id,size,junk,y\n" + "".join(f"{k},{labels[k, 0]},0,{'ab'[int(y[k] > 0)]}\n" for k in range(60)))
dataset = gnn_numba.read("data", ignore="junk")
classes, known = dataset.targets()
model = GNN(loss="squared")
model.encoding = dataset.fit_encoding()
model.fit(dataset.graph(model.encoding), classes, train=known, epochs=5)
model = model.with_options(loss="cross_entropy")
with warnings.catch_warnings(action="error"):
    model.fit(dataset.graph(), classes, epochs=5)
    assert model.predict_proba(dataset.graph(model.encoding)).shape == (60, 2) and model.classes.tolist() == ["a", "b"]
assert dataset.counts()["arcs"] == dataset.structure.num_arcs == 150 and dataset.split is None

for mistake in (lambda: GNN(state_dims=1), lambda: model.predict(graph), lambda: gnn_numba.load("data")):
    try:
        mistake()
    except gnn_numba.InputError:
        continue
    raise AssertionError("a mistake was accepted")


def command(*words):
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


flags = ["--epochs", "20", "--hidden", "4", "--loss", "cross-entropy", "--out", "trained.gnn", "--json"]
assert 0 <= json.loads(command("experiments.cli", "train", "data", "--undirected", *flags))["test_accuracy"] <= 1
assert command("experiments.cli", "predict", "trained.gnn", "data").startswith("id,prediction,p_a,p_b\n")
command("experiments.ranking", "--out", "report")
assert os.path.exists("report/ranking.csv")
print("the program ran")
