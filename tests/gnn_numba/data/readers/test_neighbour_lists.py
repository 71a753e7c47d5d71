import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import INPUTS, arcs, no_other_warnings, read_file

pytestmark = no_other_warnings


def test_a_matrix_with_the_ending_of_a_list(tmp_path):
    dataset = read(INPUTS / "matrix.adj")
    assert len(dataset.node_ids) == 4
    assert arcs(dataset) == "0>1 0>2 1>0 1>2 2>0 2>1 2>3 3>2"
    assert arcs(read_file(tmp_path, "g.adj", ",a,b,c\na,0,1,0\nb,0,0,1\nc,1,0,0\n")) == "a>b b>c c>a"


def test_weights_are_not_taken_for_neighbours(tmp_path):
    assert arcs(read_file(tmp_path, "g.adj", "1 2 0.5\n2 3 1.5\n")) == "1>2 2>3"
    with pytest.raises(InputError, match="layout='matrix'"):
        read_file(tmp_path, "g.adj", "0 2 3\n4 0 0\n5 0 0\n")
    assert arcs(read(tmp_path / "g.adj", layout="matrix")) == "0>1 0>2 1>0 2>0"


def test_the_list_of_a_complete_graph_is_square(tmp_path):
    assert arcs(read_file(tmp_path, "g.adj", "0 1 2\n1 0 2\n2 1 0\n")) == "0>1 0>2 1>0 1>2 2>1 2>0"


def test_ragged_lines_with_a_lone_node():
    dataset = read(INPUTS / "ragged.csv")
    assert len(dataset.node_ids) == 8
    assert arcs(dataset) == "p>q q>r q>s u>p u>v u>w"


def test_repeats_are_ignored(tmp_path):
    dataset = read(INPUTS / "repeated.sif")
    assert arcs(dataset) == "a>b a>b"
    assert dataset.graph().arc_labels.tolist() == [[0, 1], [1, 0]]
    assert arcs(read_file(tmp_path, "g.sif", "a pp b b c\na pp c\nb pp a\n")) == "a>b a>c b>a"
