import pytest

from gnn_numba import DataWarning, InputError, read
from tests.gnn_numba.data.support import INPUTS, arcs_by_id, no_other_warnings, read_text

pytestmark = no_other_warnings


@pytest.mark.parametrize(
    ("text", "arcs"),
    [
        ("1 2\n2 3", [("1", "2"), ("2", "3")]),
        ("31336\t1061127\n", [("31336", "1061127")]),
        ("  1   2\n2\t3\n", [("1", "2"), ("2", "3")]),
        ("1 2\n2 3\nTotal 2\n", [("1", "2"), ("2", "3")]),
        ("1, 2\n2, 3\n", [("1", "2"), ("2", "3")]),
        ("citing,cited\n1,2\n2,3\n", [("1", "2"), ("2", "3")]),
        ("My small graph\n1 2\n2 3\n", [("1", "2"), ("2", "3")]),
        ("node2 node1\nnode1 node3\n", [("node2", "node1"), ("node1", "node3")]),
        ("# note\n" * 400 + "1 2\n", [("1", "2")]),
        ("Source,Target,Type,Id\n1,2,Undirected,0\n2,3,Directed,1\n", [("1", "2"), ("2", "3"), ("2", "1")]),
        ("target source\n1 2\n", [("2", "1")]),
        ("# c\n1 2 0,5\n% d\n2 3 1,5\n", [("1", "2"), ("2", "3")]),
        ("New York,NA\nNA,San José\n", [("New York", "NA"), ("NA", "San José")]),
        ("a b {}\nb c {}\n", [("a", "b"), ("b", "c")]),
        ("# Undirected graph: x\n# FromNodeId\tToNodeId\n1\t2\n", [("1", "2"), ("2", "1")]),
        ("% sym unweighted\n% 1 2 2\n1 2 \n", [("1", "2"), ("2", "1")]),
        ("% asym posweighted\n1 2 4 99\n", [("1", "2")]),
        ("% bip unweighted\n1 1\n", [("left:1", "right:1"), ("right:1", "left:1")]),
        ("1 2\n" * 400 + f"{'9' * 70} 1\n", [("1", "2")] * 400 + [("9" * 70, "1")]),
    ],
)
def test_edge_lists(text, arcs, tmp_path):
    dataset = read_text(tmp_path, text)
    assert arcs_by_id(dataset) == arcs and len(dataset.node_ids) == len({name for arc in arcs for name in arc})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nodes: 3 Edges: 5\n1 2\n", "promise 5 edges"),
        ("7 2\n007 2\n", "'007' and '7' look alike"),
        ("Ann bo\nbo ann\n", "look alike"),
        ("oops 1\n1 2\n2 3\n", "'oops' is not a whole number"),
    ],
)
def test_doubtful_edge_lists_are_not_silent(text, message, tmp_path):
    with pytest.warns(DataWarning) as caught:
        read_text(tmp_path, text)
    assert any(message in str(warning.message) for warning in caught)


def test_dimacs_is_named(tmp_path):
    with pytest.raises(InputError, match="DIMACS"):
        read_text(tmp_path, "c a graph\np edge 3 2\ne 1 2\ne 2 3\n")


def test_a_missing_id_from_r():
    with pytest.raises(InputError, match="line 3: NA without quotes"):
        read(INPUTS / "r-missing.csv")
