import json
import pickle
import sys

import numpy as np
import pytest

import gnn_numba
from gnn_numba import GNN, Graph, InputError, storage
from tests.support import ROOT, VARIANTS, assert_same_weights, awkward_graph

FIXTURES = ROOT / "tests" / "fixtures"
GRAPH = awkward_graph(30, 70, 2, 1, graphs=5)
Y = np.array(["α", "=b", "c"])[np.arange(30) % 3]


@pytest.fixture
def saved(tmp_path):
    model = GNN()
    model.fit(GRAPH, Y, epochs=3)
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
@pytest.mark.parametrize(("readout", "y"), [(None, Y), ("sum", np.arange(5.0))])
def test_a_loaded_model_predicts_and_trains_identically(kind, schedule, readout, y, tmp_path):
    model = GNN(kind, schedule=schedule, readout=readout, hidden=(5,))
    model.fit(GRAPH, y, epochs=5)
    model.save(tmp_path / "model.gnn")
    loaded = gnn_numba.load(tmp_path / "model.gnn")
    np.testing.assert_array_equal(loaded.predict(GRAPH), model.predict(GRAPH), strict=True)
    for each in (model, loaded):
        each.fit(GRAPH, y, epochs=2)
    assert_same_weights(loaded.get_weights(), model.get_weights())


def test_damaged_files(saved):
    whole = saved.read_bytes()
    for content in (b"", whole[:100], whole[:-30], whole[:500] + b"\xff" * 9 + whole[509:], pickle.dumps({})):
        saved.write_bytes(content)
        with pytest.raises(InputError, match="truncated, damaged or not a gnn-numba model"):
            gnn_numba.load(saved)


def test_a_newer_format_and_pickled_arrays_are_refused(saved, tmp_path):
    arrays = dict(np.load(saved))
    np.savez(tmp_path / "pickled.npz", **arrays | {"classes": np.array([{}], object)})
    with pytest.raises(InputError, match="allow_pickle=False"):
        gnn_numba.load(tmp_path / "pickled.npz")
    header = json.loads(arrays["header"].tobytes()) | {"version": storage.FORMAT_VERSION + 1}
    np.savez(tmp_path / "newer.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(InputError, match="newer format version"):
        gnn_numba.load(tmp_path / "newer.npz")


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before, model = saved.read_bytes(), gnn_numba.load(saved)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        model.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_format_1_model_still_opens():
    model, expected = gnn_numba.load(FIXTURES / "model-v1.gnn"), json.loads((FIXTURES / "expected-v1.json").read_text())
    graph = gnn_numba.read(FIXTURES / "data-v1", undirected=model.encoding.undirected).graph(model.encoding)
    assert model.predict(graph).tolist() == expected["classes"]
    np.testing.assert_allclose(model.predict_proba(graph), expected["probabilities"], atol=1e-9)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_saved_again_keeps_its_mode(mode, tmp_path):
    model, graph = GNN(), Graph([[0], [1]], [1.0, 2.0])
    for path in (tmp_path / "model", tmp_path / "checkpoint"):
        path.touch()
        path.chmod(mode)
    model.fit(graph, [0.0, 1.0], epochs=1, checkpoint=tmp_path / "checkpoint")
    model.save(tmp_path / "model")
    assert [(path.stat().st_mode & 0o777, path.stat().st_size > 0) for path in tmp_path.iterdir()] == [(mode, True)] * 2
