"""Matrices with totals and with missing cells."""

import pandas as pd
import pytest

from gnn_numba import read
from tests.gnn_numba.data.support import arc_columns, arcs, no_other_warnings, numbers, read_text

pytestmark = no_other_warnings


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,2,0\nb,0,0,3\nc,4,1,0\nTotal,4,3,3\n",
        ",a,b,c,Sum\na,0,2,0,2\nb,0,0,3,3\nc,4,1,0,5\n",
        ",a,b,c,Total\na,0,2,0,2\nb,0,0,3,3\nc,4,1,0,5\nTotal,4,3,3,\n",
        "from;a;b;c;Grand Total\na;;2;;2\nb;;;3;3\nc;4;1;;5\nGrand Total;4;3;3;10\n",
    ],
)
@pytest.mark.parametrize("layout", [None, "matrix"])
def test_totals_are_left_out_with_a_note(text, layout, tmp_path):
    dataset = read_text(tmp_path, text, "flows.csv", layout=layout)
    assert arcs(dataset) == "a>b b>c c>a c>b"
    assert numbers(dataset, "arcs", "weight") == [2, 3, 4, 1]
    assert any("totals" in note for note in dataset.notes)


def test_the_margins_of_a_crosstab_between_two_kinds(tmp_path):
    pd.crosstab(pd.Series([*"aabc"]), pd.Series([*"xyyx"]), margins=True).to_csv(tmp_path / "table.csv")
    assert sorted(read(tmp_path / "table.csv", layout="biadjacency").node_ids) == [*"abcxy"]


def test_a_node_or_a_label_may_have_the_name_of_a_total(tmp_path):
    matrix = ",a,b,Total\na,0,1,0\nb,0,0,1\nTotal,1,0,0\n"
    assert arcs(read_text(tmp_path, matrix, "firms.csv")) == "a>b b>Total Total>a"
    edges = "source,target,fee,total\n1,2,1,3\n2,3,1,4\n3,1,1,2\n"
    assert arc_columns(read_text(tmp_path, edges, "edges.csv")) == ["fee", "total"]


def test_a_missing_cell_is_no_arc_and_a_note_says_where(tmp_path):
    dataset = read_text(tmp_path, ",a,b,c\na,0,1,0\nb,0,0,NaN\nc,1,NA,0\n", "gaps.csv")
    assert arcs(dataset) == "a>b c>a"
    assert any("line 4, column 'b'" in note and "has 2 such" in note for note in dataset.notes)


def test_a_matrix_with_empty_cells_is_no_adjacency_list(tmp_path):
    triangle = "from,a,b,c,d\na,,,,\nb,1,,,\nc,1,1,,\nd,1,,1,\n"
    assert arcs(read_text(tmp_path, triangle, "matrix.csv")) == "b>a c>a c>b d>a d>c"
    star = "hub,a,b,c\na,hub,,\nb,hub,c,\nc,,,\n"
    assert arcs(read_text(tmp_path, star, "list.csv")) == "hub>a hub>b hub>c a>hub b>hub b>c"


@pytest.mark.parametrize("last", ["all,cat,5", "all,dog,10", "mean,fish,5"])
def test_an_arc_of_a_graph_of_words_is_no_total(last, tmp_path):
    assert len(read_text(tmp_path, f"source,target,weight\ncat,dog,5\ndog,cat,5\n{last}\n").arc_rows) == 3
