import re

import pytest

from gnn_numba import InputError, read
from gnn_numba.errors import spelt_by
from gnn_numba.experiments.cli.flags import as_flag
from tests.gnn_numba.data.support import INPUTS, allow_odd_ids, arcs, following, no_other_warnings, read_file, read_text

pytestmark = no_other_warnings


@pytest.mark.parametrize(
    "text",
    [
        (INPUTS / "no-source.csv").read_text(),
        "Birch,1.5,road\nCedar,2.25,rail\nCedar,3,road\n",
        "source,weight\n1,2\n2,3\n2,1\n",
        "source,kind\na,road\na,rail\nb,road\n",
        "1.5,Birch\n2.5,Birch\n",
        "1 0.5\n1 1\n2 2.5\n",
    ],
)
def test_labels_do_not_become_nodes(text, tmp_path):
    with pytest.raises(InputError, match="lack a column for the source or the target"):
        read_file(tmp_path, "g.csv", text)
    assert read(tmp_path / "g.csv", source_column=1, target_column=2, header=False).edge_index.shape[1] == text.count(
        "\n"
    )


def test_naming_one_end_does_not_make_weights_the_other():
    with pytest.raises(InputError, match="'weight' is named like a label"):
        read(INPUTS / "no-source.csv", target_column="target")


def test_a_square_table_of_fractions_names_the_layout(tmp_path):
    with pytest.raises(InputError, match="layout='matrix'"):
        read_file(tmp_path, "m.txt", "1 0.5 0.2\n0.5 1 0.7\n0.2 0.7 1\n")
    assert read(tmp_path / "m.txt", layout="matrix").edge_index.shape[1] == 9


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id\n1\n2\n"),
        ("t.csv", "id,label\n1,a\n2,b\n"),
        ("t.csv", "id,x,y\n0,1,0\n1,2,1\n2,0,1\n3,1,0\n"),
        ("t.csv", "id,graph,split\n0,0,train\n1,0,test\n2,1,train\n"),
        ("t.csv", "person,club,age\nann,,3\nbo,x,4\ncy,x,5\n"),
        ("t.csv", "paper,year,topic\n11,1990,a\n12,1991,b\n13,1990,a\n"),
        ("nodes.csv", "id,topic\n1,a\n"),
    ],
)
def test_a_table_of_nodes_in_place_of_the_arcs(name, text, tmp_path):
    with pytest.raises(InputError, match="table of nodes.*nodes_file="):
        read_file(tmp_path, name, text, target="topic")


def test_ids_with_fractions(tmp_path):
    assert arcs(read_file(tmp_path, "g.txt", "704.1 704.2 5\n704.2 705.3 6\n704.1 705.3 7\n")) == (
        "704.1>704.2 704.2>705.3 704.1>705.3"
    )


def test_an_empty_weight_does_not_make_its_row_the_header(tmp_path):
    with pytest.raises(InputError, match="'weight' is named like a label"):
        read_file(tmp_path, "g.csv", (INPUTS / "no-source.csv").read_text().replace("1.5", ""))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (":START_ID(P),since,:END_ID(P),:TYPE\na,1,b,K\nb,2,c,K\n", "a>b b>c"),
        ("_key,_id,_from,_to\n1,e/1,v/a,v/b\n2,e/2,v/b,v/c\n", "v/a>v/b v/b>v/c"),
        ("_id,_start,_end,_type\n7,1,2,K\n8,2,3,K\n", "1>2 2>3"),
        ("head\trelation\ttail\na\tr\tb\nc\ts\td\n", "a>b c>d"),
        ("id,u,v,w\n0,1,2,3\n1,2,0,3\n2,0,1,4\n", "1>2 2>0 0>1"),
        ("edge_id,left,right\n1,7,8\n2,8,9\n3,9,7\n", "7>8 8>9 9>7"),
        ("trip,to_stop,from_stop\nx,2,1\ny,3,2\n", "1>2 2>3"),
        ("score,protein1,protein2\n900,P1,P2\n800,P2,P3\n", "P1>P2 P2>P3"),
        ("w,a,b\n0.5,1,2\n0.7,2,3\n", "1>2 2>3"),
        (",0,1\n0,5,6\n1,6,7\n2,7,5\n", "5>6 6>7 7>5"),
        ('"V1" "V2"\n"1" 10 20\n"2" 20 30\n', "10>20 20>30"),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "a>b b>c"),
        ("2020-01-01,ann,bob\n2020-01-02,bob,cy\n2020-01-03,cy,ann\n", "ann>bob bob>cy cy>ann"),
        ("id,parent\n2,1\n3,1\n4,2\n5,3\n", "2>1 3>1 4>2 5>3"),
        ("user,item,rating\n1,101,5\n2,101,3\n2,102,4\n", "1>101 2>101 2>102"),
        ("a b likes\nb c hates\nc a likes\n", "a>b b>c c>a"),
        (",a,b,c\na,0,1,0\nb,0,0,2\nc,1,0,0\n", "a>b b>c c>a"),
        (",c,a,b\na,0,0,1\nb,1,0,0\nc,0,1,0\n", "a>b b>c c>a"),
        (",0,1,2\n0,0,1,0\n1,0,0,1\n2,1,0,0\n", "0>1 1>2 2>0"),
        ("node,1,2,3\n1,0,1,0\n2,0,0,1\n3,1,0,0\n", "1>2 2>3 3>1"),
        ('"a" "b" "c"\n"a" 0 1 0\n"b" 0 0 1\n"c" 1 0 0\n', "a>b b>c c>a"),
        ("a,b,c\n0,1,0\n0,0,1\n1,0,0\n", "a>b b>c c>a"),
        ("0,1,0,0\n0,0,1,0\n0,0,0,1\n0,0,0,0\n", "0>1 1>2 2>3"),
        ("a b c d\nb c\nc\nd a\n", "a>b a>c a>d b>c d>a"),
        ("1: 2 3\n2: 3\n", "1>2 1>3 2>3"),
        ("1 2\n2 3 0.5\n3 1\n", "1>2 2>3 3>1"),
        ("1,2\n" * 400 + "2,3,0.5,7,8\n", "1>2 " * 400 + "2>3"),
        ("1 2 # first\n2 3\n3 1\t#the last one\n", "1>2 2>3 3>1"),
        ("source,target,w\n1,2,0.5 # weak\n2,3,1\n", "1>2 2>3"),
        ("source,target,w\n1,2,Room # 5\n", "1>2"),
        ("a in b 0.5\nb near c 0.2\n", "a>b b>c"),
        ("A title\n,a,b\na,0,1\nb,0,0\n", "a>b"),
        ("```\n1 2\n2 3\n```\n", "1>2 2>3"),
        ("1 2\n#2 9\n2 3\n", "1>2 2>3"),
        ("1 1e+05\n100000 2.0\n2 1\n", "1>100000 100000>2 2>1"),
        ("1.0 1.10\n1.10 1.1\n1.1 1\n", "1.0>1.10 1.10>1.1 1.1>1"),
        ('"from","to"\n"US","NA"\n"NA","ZA"\n', "US>NA NA>ZA"),
        ("% asym dynamic\n1 2 +1 5\n2 3 +1 6\n1 2 -1 7\n3 1 -1 9\n3 1 +1 8\n", "2>3"),
        ("% sym dynamic\n1 2 1\n2 1 -1\n2 3 1\n", "2>3 3>2"),
        ("% sym unweighted\n1 2\n2 1\n", "1>2 2>1"),
    ],
)
def test_the_ends_follow_from_names_and_values(text, expected, tmp_path):
    allow_odd_ids()
    assert arcs(read_text(tmp_path, text)) == expected


RING = [(k + 50, (k * 7 + 1) % 30 + 50) for k in range(30)]
RING_ARCS = " ".join(f"{u}>{v}" for u, v in RING)


@pytest.mark.parametrize(
    ("text", "right", "expected"),
    [
        ("".join(f"{k} {u} {v}\n" for k, (u, v) in enumerate(RING)), "--source-column 2 --target-column 3", RING_ARCS),
        ("".join(f"{u} {u % 3} {v}\n" for u, v in RING), "--source-column 1 --target-column 3", RING_ARCS),
        ("a in x\nb in y\nc in z\n", "--source-column 1 --target-column 3", "a>x b>y c>z"),
        ("id,target\n0,1\n1,2\n2,0\n", "--source-column id --target-column target", "0>1 1>2 2>0"),
        (",e1,e2,e3\na,-1,0,0\nb,1,-1,0\nc,0,1,-1\nd,0,0,1\n", "--layout incidence", "a>b b>c c>d"),
        (",x,y,z\na,1,0,0\nb,0,0,0\nc,0,0,0\nd,0,0,1\n", "--layout biadjacency", "a>x d>z x>a z>d"),
        ("1 2 3\n2 3\n3 4\n4 5\n5 6\n6 1\n", "--layout adjacency-list", "1>2 1>3 2>3 3>4 4>5 5>6 6>1"),
        ("A -> B\nB -> C\n", "--source-column 1 --target-column 3", "A>B B>C"),
    ],
)
def test_two_likely_readings_stop_and_the_advice_leads_to_the_graph(text, right, expected, tmp_path):
    with spelt_by(as_flag), pytest.raises(InputError, match=re.escape(right)):
        read_text(tmp_path, text)
    assert arcs(following(right, tmp_path / "graph.txt")) == expected


def test_the_header_flag_does_not_change_the_ends():
    assert arcs(read(INPUTS / "index-column.csv", header=True)) == "5>6 6>7 7>5 5>7"
