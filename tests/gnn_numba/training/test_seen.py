"""A model remembers how its data was read, and never scores on rows that it was trained on."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gnn_numba import GNN, DataWarning, InputError, load, read
from gnn_numba.data.splits import Splitter
from tests.support import SAMPLE, assert_same_weights, write_files

N = 300


def noise(seed=0):
    """Random arcs and labels. The rows are sorted by class, and the split says nothing of it."""
    rng = np.random.default_rng(seed)
    edges = pd.DataFrame(rng.integers(N, size=(N, 2)), columns=["source", "target"])
    nodes = pd.DataFrame(rng.normal(size=(N, 8)).round(3), columns=list("abcdefgh"))
    parts = rng.choice(3, N, p=[0.4, 0.1, 0.5])
    masks = {f"{name}_mask": parts == k for k, name in enumerate(("train", "val", "test"))}
    return edges, nodes.assign(id=range(N), y=np.arange(N) * 2 // N, **masks)


def saved(route, folder):
    """The noise as a route gives it: what to read, and the other arguments of `read`."""
    edges, nodes = noise()
    edges["y"] = nodes["y"].to_numpy()[edges["target"]]
    if route == "frames":
        return edges.reset_index(), {"nodes": nodes.reset_index()}
    if route == "networkx":
        graph = nx.from_pandas_edgelist(edges, edge_attr=True, create_using=nx.DiGraph)
        graph.add_nodes_from(nodes.reset_index().to_dict("index").items())
        return graph, {}
    if route == "npz":
        arrays = nodes.loc[:, "y":].to_dict("series")
        np.savez(folder / "g.npz", edge_index=edges.to_numpy()[:, :2].T, x=nodes.to_numpy(float)[:, :8], **arrays)
        return folder / "g.npz", {}
    write_files(folder, edges=edges.to_csv(), nodes=nodes.to_csv())
    return (folder, {}) if route == "folder" else (folder / "edges.csv", {"nodes_file": folder / "nodes.csv"})


@pytest.mark.parametrize("route", ["folder", "table", "npz", "frames", "networkx"])
def test_noise_scores_no_better_than_chance(route, tmp_path, cli):
    data, more = saved(route, tmp_path)
    dataset, model = read(data, **more), GNN()
    history = model.fit(dataset, epochs=60)
    test = dataset.split == 2
    assert history.attrs["rows"] == {"training": (dataset.split == 0).sum(), "validation": (dataset.split == 1).sum()}
    assert (model.predict(dataset) == dataset.targets()[0])[test].mean() < 0.62
    if route not in ("frames", "networkx"):
        flags = ["--nodes-file", more["nodes_file"]] if more else []
        assert json.loads(cli("train", data, *flags, "--epochs", 60, "--json")[1])["test_accuracy"] < 0.62


def test_empty_targets_are_left_out():
    edges, nodes = noise()
    dataset = read(edges, nodes=nodes.loc[:, :"y"].assign(y=nodes["y"].where(nodes["a"] > 0)))
    y, known = dataset.targets()
    models = [GNN() for _ in range(4)]
    for model, data in zip(models, [(dataset, y, known), (dataset, y), (dataset.graph(), y), (dataset,)], strict=True):
        assert model.fit(*data, epochs=3).attrs["rows"] == {"training": known.sum()}
        assert_same_weights(model.get_weights(), models[0].get_weights())


def test_evaluate_refuses_a_test_part_that_was_trained_on(tmp_path, cli):
    folder, _ = saved("folder", tmp_path / "data")
    dataset, model = read(folder), GNN()
    model.fit(dataset, epochs=2)
    model.save(tmp_path / "m")
    assert json.loads(cli("evaluate", tmp_path / "m", folder, "--json")[1])["rows"] == (dataset.split == 2).sum()
    model = load(tmp_path / "m")
    model.fit(dataset, *dataset.targets(), epochs=2)
    model.save(tmp_path / "m")
    status, _, error = cli("evaluate", tmp_path / "m", folder)
    assert status == 2 and "trained on the whole test part" in error
    assert f"{N} were used in training" in cli("evaluate", tmp_path / "m", folder, "--part", "all")[1]


def test_evaluate_scores_the_rows_that_train_held_out(tmp_path, cli):
    def evaluated(folder, *flags):
        return json.loads(cli("evaluate", tmp_path / "m", folder, "--json", *flags)[1])

    trained = json.loads(cli("train", SAMPLE, "--epochs", 30, "--out", tmp_path / "m", "--json")[1])
    edges, nodes = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("edges", "nodes"))
    shuffled = write_files(tmp_path / "same", edges=edges.to_csv(), nodes=nodes.sample(frac=1, random_state=0).to_csv())
    for scores in (evaluated(SAMPLE), evaluated(SAMPLE, "--part", "test"), evaluated(shuffled)):
        assert (scores["part"], scores["accuracy"], scores["trained_rows"]) == ("test", trained["test_accuracy"], 0)
    assert evaluated(SAMPLE, "--part", "train")["accuracy"] == trained["train_accuracy"]
    other = write_files(
        tmp_path / "new", edges=edges.to_csv(), nodes=nodes.assign(weight=nodes["weight"] + 0.01).to_csv()
    )
    assert [evaluated(other)[name] for name in ("part", "rows")] == ["all", len(nodes)]


@pytest.mark.slow
def test_a_sweep_scores_a_model_on_its_own_test_rows(tmp_path, cli):
    trained = json.loads(cli("train", SAMPLE, "--epochs", 30, "--out", tmp_path / "m", "--json")[1])
    flags = "--score", "--model", tmp_path / "m", "--seed", 5, "--vary", "tol=0.001,0.1", "--out", tmp_path / "s"
    assert cli("sweep", SAMPLE, *flags)[0] == 0
    assert pd.read_csv(tmp_path / "s" / "scores.csv")["test_score"][0] == pytest.approx(trained["test_accuracy"])


def test_copies_of_a_graph_stay_in_one_part():
    rng, graphs = np.random.default_rng(0), []
    for k in range(30):
        graph = nx.path_graph(3 + k)
        graph.graph["y"] = k % 2
        for _ in range(4):
            graphs.append(nx.Graph(y=k % 2))
            graphs[-1].add_nodes_from(rng.permutation(len(graph)))
            graphs[-1].add_edges_from(graph.edges)
    dataset = read(graphs)
    splitter = Splitter(dataset, *dataset.targets(), seed=0)
    for split in (splitter.single(), *splitter.folds(3)):
        parts = (split.validation + 2 * split.test).reshape(30, 4)
        assert (parts == parts[:, :1]).all() and len(np.unique(parts)) == 3
    few = read(graphs[:8] * 3)
    with pytest.warns(DataWarning, match="only 2 different graph"):
        assert Splitter(few, *few.targets(), seed=0).single().test.any()


def test_a_model_remembers_how_its_data_was_read(tmp_path, cli):
    edges, nodes = noise()
    nodes = nodes.loc[:, :"y"].assign(y=np.where(nodes["a"] > 1, -1, nodes["y"]))
    folder = write_files(tmp_path / "data", edges=edges.to_csv(index=False), nodes=nodes.to_csv(index=False))
    flags = "--source-column", "target", "--target-column", "source", "--unlabelled", -1
    cli("train", folder, *flags, "--epochs", 20, "--out", tmp_path / "m")
    for command in ("predict", "evaluate"):
        assert cli(command, tmp_path / "m", folder)[:2] == cli(command, tmp_path / "m", folder, *flags)[:2]
    model, as_told = load(tmp_path / "m"), {"source_column": "target", "target_column": "source", "unlabelled": -1}
    expected = model.predict_proba(read(folder, **as_told))
    np.testing.assert_array_equal(model.predict_proba(read(folder, unlabelled=-1)), expected)
    assert (model.predict_proba(read(folder, unlabelled=-1, source_column="source")) != expected).any()

    renamed = edges.set_axis(["to", "from"], axis=1)
    write_files(folder, edges=renamed.to_csv(index=False))
    assert cli("predict", tmp_path / "m", folder)[1] == cli("predict", tmp_path / "m", folder, "--source-column", 2)[1]


def test_other_ends_than_the_models_are_refused():
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 2], "via": [2, 0]})
    model = GNN()
    model.fit(read(edges, target_column="via", source_column="source"), [0.0, 1, 2], epochs=1)
    with pytest.raises(InputError, match="was read with source_column='source' and target_column='via'"):
        model.predict(read(edges))


@pytest.mark.parametrize(("ending", "reader"), [("xlsx", pd.read_excel), ("parquet", pd.read_parquet)])
def test_predictions_keep_their_ids_as_text(ending, reader, tmp_path, cli):
    ids = ["=1+1", "007", "@x", "-a"]
    nodes = pd.DataFrame({"id": ids, "y": list("abab")})
    folder = write_files(tmp_path / "data", edges="source,target\n007,@x\n", nodes=nodes.to_csv(index=False))
    cli("train", folder, "--epochs", 2, "--out", tmp_path / "m")
    out = tmp_path / f"out.{ending}"
    assert [cli("predict", tmp_path / "m", folder, "--out", out)[0] for _ in range(2)] == [0, 0]
    assert reader(out)["id"].tolist() == ids
    getattr(nodes, f"to_{reader.__name__.removeprefix('read_')}")(out)
    assert cli("predict", tmp_path / "m", folder, "--out", out)[0] == 2 and "y" in reader(out)


@pytest.mark.parametrize(
    "edit",
    [
        lambda nodes: nodes.round(3),
        lambda nodes: nodes.astype({"a": "float32", "y": "float32"}),
        lambda nodes: nodes.assign(a=nodes["a"].where(nodes.index % 3 > 0, 0)),
    ],
)
def test_a_table_that_was_saved_again_or_edited_has_the_same_test_rows(edit, tmp_path, cli):
    nodes = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 4)), columns=list("abcy")).rename_axis("id")
    folder = write_files(tmp_path / "data", edges=noise()[0].to_csv(), nodes=nodes.to_csv())
    cli("train", folder, "--epochs", 2, "--out", tmp_path / "m")
    write_files(folder, nodes=edit(nodes).to_csv())
    assert json.loads(cli("evaluate", tmp_path / "m", folder, "--json")[1])["rows"] == N // 5


def test_further_training_has_the_targets_of_the_first():
    edges, nodes = noise()
    nodes = nodes.loc[:, :"y"].assign(a=nodes["a"].where(nodes.index % 9 > 0, -999))
    first = read(edges, nodes=nodes, target=["a", "b"], unlabelled=-999)
    same, other = GNN(), GNN()
    for model, again in ((same, first), (other, read(edges, nodes=nodes, target=["b", "a"]))):
        model.fit(first, epochs=2)
        assert "validation_loss" in model.fit(again, epochs=2, validation_data=(again, None))
    assert_same_weights(other.get_weights(), same.get_weights())
    with pytest.raises(InputError, match=r"read it with target=\['a', 'b'\]"):
        same.fit(read(edges, nodes=nodes))


def test_a_model_knows_its_folder_beside_its_own_files_and_an_ignored_split(tmp_path, cli):
    edges, nodes = noise()
    nodes = nodes.loc[:, :"y"].assign(split=["A", "B"] * (N // 2), y=nodes["y"] * 1.0)
    folder = write_files(tmp_path / "data", my_edges=edges.to_csv(), my_nodes=nodes.to_csv())
    cli("train", folder, "--ignore", "split", "--class-weight", "1.0=3", "--epochs", 2, "--out", folder / "nodes.gnn")
    assert json.loads(cli("evaluate", folder / "nodes.gnn", folder, "--json")[1])["rows"] == N // 5
    cli("predict", folder / "nodes.gnn", folder, "--out", folder / "node_predictions.csv")
    assert "my_nodes.csv and node_predictions.csv could each be meant" in cli("info", folder)[2]


def test_a_coordinate_named_y_is_not_the_target_of_a_model_of_graphs():
    graphs = [nx.path_graph(3) for _ in range(4)]
    for k, graph in enumerate(graphs):
        graph.graph["y"] = k % 2
        nx.set_node_attributes(graph, {node: {"x": node + 0.5, "y": k + node / 4} for node in graph})
    model = GNN()
    assert [len(model.fit(read(graphs), epochs=1)) for _ in range(2)] == [1, 1]
