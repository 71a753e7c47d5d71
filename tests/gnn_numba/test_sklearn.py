"""The scikit-learn estimators."""

import pickle

import networkx as nx
import numpy as np
import pytest

from gnn_numba import Graph, InputError, read
from tests.support import assert_close, require_extra

pytestmark = pytest.mark.slow  # it needs the sklearn extra


def molecules():
    graphs = [(nx.cycle_graph, nx.star_graph)[k % 2](4 + k % 5) for k in range(30)]
    return graphs, np.array(["ring", "star"] * 15)


@pytest.mark.filterwarnings("ignore::gnn_numba.ConvergenceWarning")
def test_estimators_in_a_search():
    require_extra("sklearn", "sklearn")
    from sklearn.base import clone, is_classifier
    from sklearn.exceptions import NotFittedError
    from sklearn.model_selection import GridSearchCV

    from gnn_numba.sklearn import GNNClassifier, GNNRegressor

    (graphs, y), model = molecules(), GNNClassifier(epochs=60, class_weight="balanced")
    assert is_classifier(model) and clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(graphs)
    search = GridSearchCV(model, {"state_dim": [2, 4]}, cv=2, n_jobs=2, scoring="roc_auc", error_score="raise")
    best = pickle.loads(pickle.dumps(search.fit(graphs, y).best_estimator_))
    assert search.best_score_ > 0.9 and best.score(graphs, y) > 0.9 and best.classes_.tolist() == ["ring", "star"]
    sizes = 1000.0 + np.array([len(graph.edges) for graph in graphs])
    assert GNNRegressor(readout="sum", epochs=100).fit(graphs, sizes - 1000).score(graphs, sizes - 1000) > 0.9
    assert GNNRegressor(validation_fraction=0.2, patience=50).fit(graphs, sizes).predict(graphs).shape == (30,)
    with pytest.raises(InputError, match="one row for each of the 30 graphs"):
        model.fit(graphs, y[1:])


@pytest.mark.parametrize("options", [{"backward": "unrolled", "tol": 0, "max_iter": 2}, {"backward_steps": 1}], ids=str)
def test_estimators_take_the_other_gradients(options):
    require_extra("sklearn", "sklearn")
    from gnn_numba.sklearn import GNNClassifier

    estimator = GNNClassifier(epochs=40, **options).fit(*molecules())
    assert estimator.score(*molecules()) > 0.9
    assert set(estimator.history_["itb"]) == {options.get("backward_steps", 2)}


def test_estimators_take_graphs_in_any_form(tmp_path):
    require_extra("sklearn", "sklearn")
    from gnn_numba.sklearn import GNNClassifier

    graphs, y = molecules()
    model = GNNClassifier(epochs=20, undirected=True).fit(graphs, y)
    nx.write_edgelist(graphs[0], tmp_path / "first.txt", data=False)
    forms = [tmp_path / "first.txt", nx.to_pandas_edgelist(graphs[1]), nx.to_scipy_sparse_array(graphs[2])]
    forms += [read(graphs[3]), Graph(np.array(graphs[4].edges).T, np.ones(8))]
    assert_close(model.predict_proba(forms), model.predict_proba(graphs[:5]), 1e-4)


def test_the_tags_say_what_the_estimators_take():
    require_extra("sklearn", "sklearn")
    from sklearn.utils import get_tags

    from gnn_numba.sklearn import GNNClassifier, GNNRegressor

    tags = [get_tags(estimator) for estimator in (GNNClassifier(), GNNRegressor())]
    assert [(each.input_tags.two_d_array, each.target_tags.multi_output) for each in tags] == [
        (False, False),
        (False, True),
    ]


def test_a_coordinate_named_y_is_a_label():
    require_extra("sklearn", "sklearn")
    from gnn_numba.sklearn import GNNClassifier

    graphs = [nx.path_graph(3) for _ in range(4)]
    for k, graph in enumerate(graphs):
        nx.set_node_attributes(graph, {node: {"x": node + 0.5, "y": k + node / 4} for node in graph})
    estimator = GNNClassifier(epochs=1).fit(graphs, [0, 0, 1, 1])
    assert [feature.name for feature in estimator.model_.encoding.features] == ["x", "y"]
    assert len(estimator.predict(graphs)) == 4
