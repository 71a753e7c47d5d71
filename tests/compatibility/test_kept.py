"""Pickles, flop counts and sweep folders of earlier releases. `tests/fixtures/generate_pickles.py` wrote them."""

import copy
import json
import pickle
import pickletools
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gnn_numba
from gnn_numba import GNN, Graph, InputError, Status, instrumentation, migrations
from tests.fixtures.generate_pickles import COUNTED_TEST, EXACT, RING, SWEEP, TABLES, layer_inputs, molecules
from tests.support import ROOT, assert_close, awkward_graph, require_extra

FOLDERS = sorted((ROOT / "tests" / "fixtures").glob("release-*/kept"))
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.parent.name)
since_0_2 = pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda path: path.parent.name)
holds_pandas_3 = pytest.mark.skipif(pd.__version__ < "3", reason="pandas does not read a later version's pickles")


def kept(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def our_modules_in(content):
    texts = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    return {text for text in texts if text.startswith("gnn_numba.")}


@each_release
def test_a_model_predicts_trains_and_is_saved(folder, tmp_path):
    model = kept(folder, "model")
    model.save(tmp_path / "again")
    for each in (model, pickle.loads(pickle.dumps(model)), gnn_numba.load(tmp_path / "again")):
        assert_close(each.predict_proba(kept(folder, "graph")), expected(folder, "model"), 1e-9)
        assert_close(each.predict_proba(gnn_numba.read(TABLES)), expected(folder, "model"), 1e-9)
    dataset = gnn_numba.read(TABLES)
    assert len(model.fit(dataset, *dataset.targets(), epochs=2)) == 2
    new = kept(folder, "new-model")
    assert (new.options.kind, new.states(RING).shape) == ("linear", (4, 3))


@each_release
@pytest.mark.skipif(sys.platform == "win32", reason="the Dataset holds a POSIX path")
def test_data_is_whole(folder):
    ring, dataset = kept(folder, "ring"), kept(folder, "dataset")
    for name in ("edge_index", "node_labels", "arc_labels", "graph_index", "node_ids", "in_degree"):
        np.testing.assert_array_equal(getattr(ring, name), getattr(RING, name))
    assert dataset.targets()[0].tolist() == expected(folder, "dataset")
    for encoding in (kept(folder, "encoding"), dataset.fit_encoding(), None):
        assert_close(dataset.graph(encoding).node_labels, expected(folder, "graph"), 1e-12)
    assert "nodes" in repr(dataset) and dataset.tables["nodes"].source.where(0).endswith("line 2")


@each_release
@holds_pandas_3
def test_results_are_whole(folder):
    gradient, diagnosis = (kept(folder, name) for name in ("gradient", "diagnosis"))
    estimate = migrations.load_pickle(folder / "estimate.pickle")
    assert folder in FOLDERS[:2] or kept(folder, "estimate") == estimate
    assert (gradient.loss, gradient.converged) == (expected(folder, "gradient"), True)
    assert (diagnosis.jacobian_norm, diagnosis.status) == (expected(folder, "diagnosis"), Status.CONVERGED)
    assert isinstance(estimate, instrumentation.Estimate) and estimate.flops_per_epoch == expected(folder, "estimate")
    assert "spectral radius" in repr(diagnosis) and "flops" in repr(estimate)


@pytest.mark.parametrize("folder", FOLDERS[2:], ids=lambda path: path.parent.name)
@holds_pandas_3
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this job breaks an assumption")
def test_formulas_and_a_trace_are_whole(folder):
    require_extra("sympy", "sympy")
    results, graph = kept(folder, "results"), awkward_graph(50, 120)
    assert "FORWARD" in repr(results["trace"])
    for formulas, printed in results["formulas"]:
        assert str(formulas) == printed
        assert formulas["epoch"].subs(formulas.sizes_on(graph, np.ones(50))) > 0


@since_0_2
@holds_pandas_3
@pytest.mark.slow
def test_estimators_predict(folder):
    require_extra("sklearn", "sklearn")
    import joblib

    assert_close(kept(folder, "molecules").graph().node_labels, expected(folder, "molecules"), 1e-12)
    for name, method in (("classifier", "predict_proba"), ("regressor", "predict")):
        estimator = joblib.load(folder / f"{name}.joblib")
        content = pickle.dumps(estimator)
        assert our_modules_in(content) == {"gnn_numba.sklearn", "gnn_numba.model"}
        for each in (estimator, pickle.loads(content)):
            assert_close(getattr(each, method)(molecules()), expected(folder, name), 1e-9)
            assert len(each.history_) == each.get_params()["epochs"] == 5


@since_0_2
@pytest.mark.slow
def test_the_layer_runs(folder):
    require_extra("torch", "torch")
    import torch

    layer = torch.load(folder / "layer.pt", weights_only=False)
    content = pickle.dumps(layer)
    assert our_modules_in(content) == {"gnn_numba.torch"}
    for each in (layer, pickle.loads(content)):
        outputs = each(*layer_inputs())
        assert_close(outputs.detach().numpy(), expected(folder, "layer"), 1e-9)
        outputs.sum().backward()
        assert each.transition_W0.grad.any()


@since_0_2
@pytest.mark.parametrize(("size", "says"), [(10, "1 passed"), (11, "flops rose from 20 to 22")])
@pytest.mark.slow
def test_saved_flop_counts_still_guard(folder, size, says, tmp_path):
    shutil.copytree(folder / ".flops", tmp_path / ".flops")
    (tmp_path / "test_kernel.py").write_text(COUNTED_TEST.replace("SIZE", str(size)))
    command = [sys.executable, "-m", "pytest", "--flops-strict"]
    assert says in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@since_0_2
@pytest.mark.slow
def test_a_sweep_folder_is_compared_and_run_again(folder, tmp_path):
    again = shutil.copytree(folder / "sweep", tmp_path / "sweep")
    instrumentation.sweep(**SWEEP, out=again, progress=False)
    table = instrumentation.compare(folder / "sweep", again)
    assert (table["points"] == 3).all() and (table["flops_a"] == table["flops_b"]).all()


class Annotated(GNN):
    pass


def test_new_pickles_hold_a_version_and_none_of_our_inner_classes(monkeypatch):
    dataset, model = gnn_numba.read(TABLES), Annotated(**EXACT)
    model.fit(dataset, *dataset.targets(), epochs=2)
    model.remark = "a user's own"
    graph = dataset.graph(model.encoding)
    assert our_modules_in(pickle.dumps((GNN(), model, graph))) == {"gnn_numba.model", "gnn_numba.graph"}
    twin, same_graph = copy.deepcopy((model, graph))
    assert (type(twin), twin.remark, same_graph.encoding) == (Annotated, model.remark, model.encoding)
    np.testing.assert_array_equal(twin.predict_proba(same_graph), model.predict_proba(graph))
    for value in (model, Graph([], [1.0]), model.encoding):
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "PICKLE_VERSION", migrations.PICKLE_VERSION + 1)
            content = pickle.dumps(value)
        with pytest.raises(InputError, match="newer pickle version"):
            pickle.loads(content)
