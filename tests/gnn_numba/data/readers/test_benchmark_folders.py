import gzip
import json
import shutil

import numpy as np
import pytest

from gnn_numba import InputError, read
from gnn_numba.data.encoding import Encoding
from tests.gnn_numba.data.support import INPUTS, arcs, no_other_warnings
from tests.support import write_files

pytestmark = no_other_warnings


TU = {"X_A__txt": "1, 2\n2, 1\n", "X_graph_indicator__txt": "1\n1\n2\n"}


def test_the_classes_of_tu_stay_classes_in_a_list_however_many(tmp_path):
    numbers = "".join(f"{k}\n" for k in range(1, 26))
    folder = write_files(tmp_path, X_A__txt="1, 1\n", X_graph_indicator__txt=numbers, X_graph_labels__txt=numbers)
    assert read([folder, folder]).targets()[0].tolist() == [*range(1, 26)] * 2


def test_tu_with_every_optional_file(tmp_path):
    files = {
        "X_node_labels__txt": "0, 5\n1, 5\n2, 6\n",
        "X_node_attributes__txt": "1.0\n2.0\n3.0\n",
        "X_edge_labels__txt": "3\n4\n",
    }
    files |= {
        "X_edge_attributes__txt": "0, 1\n2, 5\n",
        "X_graph_labels__txt": "1\n-1\n",
        "X_graph_attributes__txt": "0.5\n0.7\n",
    }
    dataset = read(write_files(tmp_path, **TU, **files))
    graph = dataset.graph()
    assert graph.graph_index.tolist() == [0, 0, 1] and dataset.targets()[0].tolist() == [1, -1]
    np.testing.assert_allclose(
        graph.node_labels, np.c_[np.eye(3), [1, 1, 0], [0, 0, 1], np.array([-1, 0, 1]) * 1.5**0.5], atol=1e-12
    )
    np.testing.assert_allclose(graph.arc_labels, [[1, 0, -1, -1], [0, 1, 1, 1]])


def test_tu_attributes_alone_are_a_regression(tmp_path):
    dataset = read(write_files(tmp_path, **TU, X_graph_attributes__txt="3\n4\n"))
    assert (
        dataset.per_graph and dataset.targets()[0].dtype == float and dataset.graph().node_labels.tolist() == [[1]] * 3
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"X_A__txt": "1, 2\n0, 1\n"}, "X_A.txt, line 2: '0' is not a node"),
        ({"X_A__txt": "n/a, 2\n2, 1\n"}, "X_A.txt, line 1"),
        ({"X_node_labels__txt": "1\n2\n"}, "2 lines of values, but there are 3 nodes"),
    ],
)
def test_tu_mistakes(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write_files(tmp_path, **TU | files))


MOLECULES = INPUTS / "ogb-molecules"


def test_the_codes_of_atoms_and_bonds_are_categories():
    dataset = read(MOLECULES)
    assert all(feature.categories for feature in dataset.fit_encoding().features)
    graph = dataset.graph()
    assert graph.node_labels[:, :3].tolist() == np.eye(3)[[0, 0, 2, 1, 0]].tolist()
    assert graph.arc_labels[:3, :2].tolist() == [[1, 0], [0, 1], [1, 0]]


def test_an_encoding_of_standardised_codes_keeps_its_meaning():
    saved = json.loads((INPUTS / "ogb-molecules-0.2.json").read_text())
    graph = read(MOLECULES).graph(Encoding.from_json(saved["encoding"]))
    assert graph.node_labels.tolist() == saved["node_labels"]
    assert graph.arc_labels.tolist() == saved["arc_labels"]


def test_a_logarithm_makes_a_feature_an_amount():
    assert read(MOLECULES, log="x_0").fit_encoding().features[0].log_shift == 0


def test_a_whole_ogb_folder(tmp_path):
    files = {"edge": "0,1\n0,1\n", "num-node-list": "2\n2\n1\n", "num-edge-list": "1\n1\n0\n", "edge-feat": "1\n2\n"}
    files |= {"node-feat": "1,2\n3,4\n5,6\n7,8\n9,0\n", "graph-label": ",1\n0,\n1,0\n"}
    write_files(
        tmp_path / "raw", **{f"{name}__csv__gz": gzip.compress(cells.encode()) for name, cells in files.items()}
    )
    (tmp_path / "split").mkdir()
    write_files(tmp_path / "split" / "scaffold", train="2\n", valid="0\n", test="1\n")
    dataset = read(tmp_path)
    assert dataset.targets()[0].tolist() == [[None, 1], [0, None], [1, 0]] and dataset.split.tolist() == [1, 2, 0]
    assert dataset.graph().node_label_dim == 2 and arcs(read(tmp_path, directed=True)) == "0>1 2>3"


@pytest.mark.parametrize("change", [("\n", ",\n"), ("5,", "NaN,")])
def test_codes_stay_categories_beside_an_empty_cell_or_column(change, tmp_path):
    path = shutil.copytree(MOLECULES, tmp_path / "molecules") / "node-feat.csv"
    path.write_text(path.read_text().replace(*change))
    assert [column.categorical for column in read(path.parent).tables["nodes"].columns] == [True] * 9
