import json

import pandas as pd
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import INPUTS, arc_columns, arcs, no_other_warnings, read_file, read_text

pytestmark = no_other_warnings


@pytest.mark.parametrize("header", ["user\titem", "userId\tmovieId", "author_id\tpaper_id"])
def test_two_kinds_of_nodes_that_share_ids(header, tmp_path):
    text = (INPUTS / "two-kinds.tsv").read_text().replace("user\titem", header)
    with pytest.raises(InputError, match="two kinds of nodes.*bipartite=True"):
        read_file(tmp_path, "g.tsv", text)
    assert len(read(tmp_path / "g.tsv", bipartite=False).node_ids) == 3
    assert (
        arcs(read(tmp_path / "g.tsv", bipartite=True)) == "left:1>right:2 left:1>right:3 left:2>right:1 left:2>right:3"
    )


def test_the_command_spells_the_option_as_a_flag(cli):
    assert "--no-bipartite" in cli("info", INPUTS / "two-kinds.tsv")[2]
    assert json.loads(cli("info", INPUTS / "two-kinds.tsv", "--bipartite", "--json")[1])["nodes"] == 5


def test_two_kinds_in_frames_and_other_layouts():
    edges = pd.DataFrame({"source": [1, 2], "target": [1, 1]})
    nodes = pd.DataFrame({"id": ["right:1", "left:1", "left:2"]})
    assert read(edges, nodes=nodes, bipartite=True).edge_index.tolist() == [[1, 2], [0, 0]]
    with pytest.raises(InputError, match="layout='biadjacency'"):
        read(INPUTS / "weights.txt", bipartite=True)


def test_second_ids_are_left_out_with_a_note():
    dataset = read(INPUTS / "second-ids.tsv")
    assert arc_columns(dataset) == ["score"]
    assert sum("is left out" in note for note in dataset.notes) == 2
    kept = read(INPUTS / "second-ids.tsv", keep=["node1_internal_id", "node2_internal_id"])
    assert dataset.graph(kept.fit_encoding()).arc_labels.tolist() == kept.graph().arc_labels.tolist()


def test_a_renaming_under_another_name(tmp_path):
    text = "source,target,p\n" + "".join(f"n{k % 4},m{k},{900 + k % 4}\n" for k in range(9))
    assert arc_columns(read_file(tmp_path, "g.csv", text)) == []
    assert arc_columns(read(tmp_path / "g.csv", keep="p")) == ["p"]


def test_second_ids_under_a_quoted_header(tmp_path):
    lines = (INPUTS / "second-ids.tsv").read_text().splitlines()
    quoted = "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in lines)
    assert arc_columns(read_file(tmp_path, "g.tsv", quoted)) == ["score"]


def test_labels_that_differ_in_each_row_are_no_renaming(tmp_path):
    text = "source,target,year,paid\na,b,1990,4\nb,c,1991,7\nc,a,1995,9\n"
    assert arc_columns(read_file(tmp_path, "g.csv", text)) == ["year", "paid"]


def test_the_first_column_of_a_matrix_between_two_kinds_is_not_lost(tmp_path):
    def edges(text):
        return read_text(tmp_path, text, "ratings.csv", layout="biadjacency").edge_index.shape[1] // 2

    assert edges("a,b\n0.1,1\n0.2,1\n0.3,1\n0.4,1\n") == 8
    assert edges("user,b\n101,1\n205,1\n300,1\n41,1\n") == edges("id,b\n5,5\n3,1\n1,1\n4,1\n") == 4
    with pytest.raises(InputError, match="could be the names of the rows, or cells"):
        edges("a,b\n5,5\n3,1\n1,1\n4,1\n")
