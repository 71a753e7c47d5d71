"""Checkpoints."""

import json
import shutil

import numpy as np
import pytest

import gnn_numba
from gnn_numba import GNN, Graph, InputError, storage
from gnn_numba.training.trainer import Trainer
from tests.support import ROOT, assert_same_weights, awkward_graph

FIXTURES = ROOT / "tests" / "fixtures"

GRAPH = awkward_graph(30, 70, 2, 1, graphs=5)

Y = np.array(["α", "=b", "c"])[np.arange(30) % 3]


@pytest.mark.parametrize("optimizer", ["rprop", "adam"])
def test_resume_after_an_interrupt(optimizer, tmp_path, monkeypatch):
    run = {"validation": np.arange(8), "epochs": 30, "optimizer": optimizer, "validate_every": 4}
    unbroken, resumed, step = GNN(), GNN(), Trainer.step
    expected = unbroken.fit(GRAPH, Y, **run)

    def interrupted(trainer):
        record = step(trainer)
        if len(trainer.history) == 11:
            raise KeyboardInterrupt
        return record

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        resumed.fit(GRAPH, Y, checkpoint=tmp_path / "run", **run)
    history = resumed.fit(GRAPH, Y, checkpoint=tmp_path / "run", resume=True, **run)
    assert_same_weights(resumed.get_weights(), unbroken.get_weights())
    assert history.drop(columns="seconds").equals(expected.drop(columns="seconds"))
    for model, y, message in ((GNN(mu=0.5), Y, "mu=0.9, not 0.5"), (GNN(), Y[::-1], "other data")):
        with pytest.raises(InputError, match=message):
            model.fit(GRAPH, y, checkpoint=tmp_path / "run", resume=True, **run)


def test_format_1_checkpoint_still_resumes(tmp_path):
    path, expected = (
        shutil.copy(FIXTURES / "checkpoint-v1.gnn", tmp_path),
        json.loads((FIXTURES / "expected-v1.json").read_text()),
    )
    graph, model = (
        gnn_numba.Graph([[0, 1, 2], [1, 2, 0]], [1, 2, 3]),
        GNN(state_dim=2, hidden=(3,), output_hidden=(), dtype="float64"),
    )
    history = model.fit(graph, [0.5, 0.0, 1.0], epochs=10, checkpoint=path, resume=True)
    assert history["seconds"][:5].tolist() == expected["seconds"]  # these epochs came from the file
    np.testing.assert_allclose(history["loss"], expected["losses"], rtol=1e-9)


def test_two_fits_cannot_share_a_checkpoint(tmp_path):
    def fit(**more):
        GNN().fit(Graph([[0], [1]], [1.0, 2.0]), [0.0, 1.0], epochs=1, checkpoint=tmp_path / "checkpoint", **more)

    with pytest.raises(InputError, match="another run is writing"):
        fit(callback=lambda row: fit())


@pytest.mark.parametrize(("earlier", "later"), [(1, 1000), (1000, 1)])
def test_a_new_model_resumes_in_the_units_of_the_run(earlier, later, tmp_path):
    y = np.sin(np.arange(30))
    stopped, unbroken, resumed = GNN(), GNN(), GNN()
    for model in (stopped, unbroken):
        model.fit(GRAPH, earlier * y, epochs=3)
    stopped.fit(GRAPH, later * y, epochs=3, checkpoint=tmp_path / "run")
    unbroken.fit(GRAPH, later * y, epochs=6)
    resumed.fit(GRAPH, later * y, epochs=6, checkpoint=tmp_path / "run", resume=True)
    assert_same_weights(resumed.get_weights(), unbroken.get_weights())


def test_a_history_that_does_not_fit_its_columns_is_damage(tmp_path):
    path = tmp_path / "run"
    GNN().fit(GRAPH, Y, epochs=2, checkpoint=path)
    with storage.reading(path, "checkpoint") as (header, arrays):
        arrays = dict(arrays) | {"history": arrays["history"][:, :-1]}
    storage.write(path, "checkpoint", header, arrays)
    with pytest.raises(InputError, match="damaged"):
        GNN().fit(GRAPH, Y, epochs=3, checkpoint=path, resume=True)
