"""Tables as programs and people save them, which a guess would misread."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from gnn_numba import InputError, MemoryLimitError, _memory, read
from gnn_numba.errors import spelt_by
from gnn_numba.experiments.cli.flags import as_flag
from tests.gnn_numba.data.support import arcs, following, no_other_warnings, read_file
from tests.support import write_files

pytestmark = no_other_warnings
RING = "source,target\nash,elm\nelm,fir\nfir,ash\n"
NUMBERED = "from,to\n1,2\n2,3\n"


def inputs(dataset):
    return [feature.name for feature in dataset.fit_encoding().features]


@pytest.mark.parametrize("title", ["", "Unnamed: 0", "index", "#", "No.", "X", "level_0"])
def test_row_numbers_are_no_input(title, tmp_path):
    nodes = f"{title},id,age,y\n0,ash,31,a\n1,elm,44,a\n2,fir,27,b\n"
    dataset = read(write_files(tmp_path, edges=RING, nodes=nodes))
    assert (inputs(dataset), dataset.node_ids.tolist()) == (["age"], ["ash", "elm", "fir"])


def test_row_numbers_under_any_name_place_or_order():
    edges = pd.DataFrame({"source": ["n0"], "target": ["n1"]})
    nodes = pd.DataFrame({"id": [f"n{k}" for k in range(30)], "age": np.arange(30) % 7})
    assert inputs(read(edges, nodes=nodes.sample(frac=1, random_state=0).reset_index())) == ["age"]
    assert inputs(read(edges, nodes=nodes.assign(serial=range(1, 31), record_id=range(500, 440, -2)))) == ["age"]
    assert inputs(read(edges, nodes=nodes.assign(serial=range(30)), keep="serial")) == ["age", "serial"]


@pytest.mark.parametrize(
    ("edges", "nodes", "ids", "expected"),
    [
        (NUMBERED, '"","station","depth"\n"1",3,2.5\n"2",1,1.5\n"3",2,4.5\n', ["3", "1", "2"], ["depth"]),
        (NUMBERED, '"","depth"\n"1",2.5\n"2",1.5\n"3",4.5\n', ["1", "2", "3"], ["depth"]),
        (RING, "name,id,lines\nfir,0,41\nash,1,17\nelm,2,33\n", ["fir", "ash", "elm"], ["lines"]),
        (RING, "id,staff,y\nash,1,a\nelm,6,b\nfir,2,a\nyew,5,a\nTotal,14,\n", ["ash", "elm", "fir", "yew"], ["staff"]),
        (RING, "staff,id\n1,ash\n6,elm\n2,fir\n9,Sum\n", ["ash", "elm", "fir"], ["staff"]),
        (RING, "id,staff\nTotal:,9\nash,1\nelm,6\nfir,2\nSource: a survey\n", ["ash", "elm", "fir"], ["staff"]),
        ("source,target\nash,Total\n", "id,staff\nash,4\nTotal,4\n", ["ash", "Total"], ["staff"]),
        ("source,target,w,y,source_y\nash,elm,5,0,1\nelm,ash,7,1,0\n", "id\nash\nelm\n", ["ash", "elm"], ["w"]),
    ],
)
def test_the_ids_and_the_inputs(edges, nodes, ids, expected, tmp_path):
    dataset = read(write_files(tmp_path, edges=edges, nodes=nodes))
    assert (dataset.node_ids.tolist(), inputs(dataset)) == (ids, expected)


def test_two_columns_that_list_the_nodes(tmp_path):
    folder = write_files(tmp_path, edges=NUMBERED, nodes="station,rank\n3,1\n1,3\n2,2\n")
    with pytest.raises(InputError, match="id_column='station'.*id_column='rank'"):
        read(folder)
    assert read(folder, id_column="rank").node_ids.tolist() == ["1", "3", "2"]


CYTOSCAPE = "SUID,interaction,name,selected,p\n71,pp,A (pp) B,false,0.5\n72,pp,B (pp) C,true,1\n"
APOC = '"_id","_labels","age","_start","_end","_type"\n0,:P,34,,,\n1,:P,51,,,\n2,:Q,9,,,\n,,,"0","1","K"\n'


@pytest.mark.parametrize(
    ("text", "nodes", "expected", "labels"),
    [
        ("src,dst,amount,target\nash,elm,12,0\nelm,fir,480,1\n", 3, "ash>elm elm>fir", ["amount"]),
        ("source,receiver,target\nash,elm,0\nelm,fir,1\n", 3, "ash>elm elm>fir", []),
        ("source,target,crates\nash,elm,12\nelm,fir,7\nTotal,,19\n", 3, "ash>elm elm>fir", ["crates"]),
        (CYTOSCAPE, 3, "A>B B>C", ["interaction", "p"]),
        (APOC, 3, "0>1", ["_labels", "age", "_type"]),
        ("Apt # 7,Apt # 8\nApt # 8,Apt # 9\n", 3, "Apt # 7>Apt # 8 Apt # 8>Apt # 9", []),
        ('"ash\ntree",elm,1\nelm,fir,2\n', 3, "ash\ntree>elm elm>fir", ["weight"]),
        (",A,B\nb,1,0\na,0,0\n", 2, "b>a", []),
        ("u,v\na,b\nb,c\n", 3, "a>b b>c", []),
        ("Network of 2020\n\nash elm 4\nelm fir 2\n", 3, "ash>elm elm>fir", ["2020"]),
        ("Network of 2020\n\tciting\tcited\n0\t6\t7\n1\t7\t5\n2\t7\t6\n", 3, "6>7 7>5 7>6", []),
        ("employee_id,manager_id\n1,2\n2,3\n", 3, "1>2 2>3", []),
        ("BZh91 BZh2\nBZh2 c\n", 3, "BZh91>BZh2 BZh2>c", []),
        ("protein,partner\nP1,P2\nP3,P4\nP4,P3\n", 4, "P1>P2 P3>P4 P4>P3", []),
    ],
)
def test_tables_of_arcs(text, nodes, expected, labels, tmp_path):
    dataset = read_file(tmp_path, "g.csv", text)
    assert (len(dataset.node_ids), arcs(dataset), inputs(dataset)) == (nodes, expected, labels)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("9,2,0,0\n2,7,0,0\n0,0,0,5\n0,0,0,6\n", "--layout matrix", "0>0 0>1 1>0 1>1 2>3 3>3"),
        ("boss,worker\nann,bo\nbo,cy\n", "--header", "ann>bo bo>cy"),
        ("dee,eve\nann,bo\nbo,cy\n", "--no-header", "dee>eve ann>bo bo>cy"),
        ("userId,movieId\n1,2\n2,2\n", "--bipartite", "left:1>right:2 left:2>right:2"),
        ("ann,bob # friends\nbob,ann\n", "--comments", "ann>bob bob>ann"),
        ("ann,Apt # 7\nbob,ann\n", "--no-comments", "ann>Apt # 7 bob>ann"),
        ("#py ann\nann bob\n", "--no-comments", "#py>ann ann>bob"),
        ("3 4\n0 1\n1 2\n2 0\n0 2\n", "--header", "0>1 1>2 2>0 0>2"),
        ("Ada Morn Cy Wold\nCy Wold Ed Fenn\n", "--source-column 1 --target-column 2", "Ada>Morn Cy>Wold"),
        ("New York Boston\nNew York Salem\nSalem Troy\n", "spaces", None),
        ("1\t0\t1\t0\tmoss\n2\t1\t0\t0\tfern\n3\t0\t0\t1\tmoss\n", "--nodes-file", None),
        ("name,age\nann,30\nbo,41\ncy,30\n", "--nodes-file", None),
        ("target,crates\nash,12\nelm,7\nelm,7\n", "lack a column", None),
        ("to,by\nash,elm\nelm,fir\n", "--source-column by --target-column to", "elm>ash fir>elm"),
        ('// roads\n[{"source": "a", "target": "b"}]', "not a readable JSON file", None),
        ("doctor_id,clinic_id\n1,2\n2,1\n", "--no-bipartite", "1>2 2>1"),
        ("a,b,c,d\n9,2,0,0\n0,7,0,0\n0,0,8,0\n0,0,0,3\n", "--layout matrix", "a>a a>b b>b c>c d>d"),
        ("p,9,2,0\nq,0,7,0\nr,0,0,8\n", "--layout matrix", "p>p p>q q>q r>r"),
        ("31 4 7 2 moss\n32 3 1 8 fern\n33 5 5 1 moss\n", "--nodes-file", None),
        ("1.1 2.1\n1.1 2.2\n", "--source-column 1 --target-column 2", "1.1>2.1 1.1>2.2"),
    ],
)
def test_two_readings_stop_with_the_flags_for_each(text, flags, expected, tmp_path):
    with spelt_by(as_flag), pytest.raises(InputError, match=re.escape(flags)):
        read_file(tmp_path, "g.txt", text)
    assert expected is None or arcs(following(flags, tmp_path / "g.txt")) == expected


def test_a_header_of_words_is_known_by_the_table_of_nodes(tmp_path):
    folder = write_files(tmp_path, edges="boss,worker\nann,bo\n", nodes="who,team\nann,red\nbo,blue\ncy,red\n")
    assert (arcs(read(folder)), inputs(read(folder))) == ("ann>bo", ["team"])


def test_the_index_of_a_frame_gives_the_ids():
    edges, nodes = pd.DataFrame({"source": [0], "target": [1]}), pd.DataFrame({"x": [1.0, 0.0, 2.0], "n": [7, 5, 6]})
    for some in (edges, edges[:0]):
        assert (read(some, nodes=nodes).node_ids.tolist(), inputs(read(some, nodes=nodes))) == ([0, 1, 2], ["x", "n"])


def test_percentages_beside_plain_numbers(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'p': '0.45' has no %"):
        read_file(tmp_path, "g.csv", "source,target,p\na,b,45%\nb,c,0.45\nc,a,0\n").graph()


def test_a_file_that_ends_within_a_character(tmp_path):
    with pytest.raises(InputError, match="line 4: the file ends within a character"):
        read_file(tmp_path, "g.csv", "source,target\nBjörn,Åsa\nÅsa,Søren\nSøren,René".encode()[:-1])


def test_sizes_past_a_limit_are_refused_before_they_are_made(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="200,001 columns, and the limit"):
        read_file(tmp_path, "g.csv", ("7," * 200_000 + "7\n") * 3)
    monkeypatch.setattr(_memory, "available_bytes", lambda: 6e9)
    np.savez(tmp_path / "g.npz", edge_index=[[0], [1]], num_nodes=3 * 10**8)
    with pytest.raises(MemoryLimitError, match="300,000,000 nodes"):
        read(tmp_path / "g.npz")


@pytest.mark.parametrize(
    "columns",
    [
        "train_mask,val_mask,test_mask\nTrue,False,False\nFalse,True,False\nFalse,False,True",
        "Train,Valid,Test\n1,0,0\n0,1,0\n0,0,1",
        "is_train,is_val,is_test\nyes,no,no\n,yes,\n,,yes",
        "subset\ntrain\ndev\ntest",
    ],
)
def test_a_split_in_columns_is_no_input(columns):
    nodes = pd.read_csv(io.StringIO(columns)).assign(id=["ash", "elm", "fir"], age=[3, 9, 4])
    dataset = read(pd.read_csv(io.StringIO(RING)), nodes=nodes)
    assert (dataset.split.tolist(), inputs(dataset)) == ([0, 1, 2], ["age"])
    assert read([dataset, dataset]).split.tolist() == [0, 1, 2] * 2


def test_arrays_in_other_shapes_and_under_other_names(tmp_path):
    masks, path = np.array([[1, 1, 0], [0, 1, 1]], bool), tmp_path / "g.npz"
    arrays = {"edges": [[0, 1], [1, 2], [2, 0]], "node_features": np.eye(3), "node_labels": [0, 1, 0]}
    np.savez(path, **arrays, train_masks=masks, test_masks=~masks)
    dataset = read(path, split_index=1)
    assert (arcs(dataset), dataset.split.tolist(), dataset.split_count) == ("0>1 1>2 2>0", [2, 0, 0], 2)
    assert dataset.targets()[0].tolist() == [0, 1, 0]
    np.savez(path, **arrays, idx_test=[2])
    with pytest.raises(InputError, match="it has idx_test. Save the arrays again"):
        read(path)


def test_many_whole_numbers_need_a_task(tmp_path):
    nodes = "id,y\n" + "".join(f"{k},{18 + k % 36}\n" for k in range(90))
    dataset = read(write_files(tmp_path, edges=NUMBERED, nodes=nodes))
    with pytest.raises(InputError, match="36 different whole numbers.*task='regression' or task='classification'"):
        dataset.targets()
    assert [dataset.targets(task)[0][0] for task in ("regression", "classification")] == [18.0, "18"]


def test_categories_in_new_data(tmp_path):
    def with_codes(*codes):
        nodes = "id,code\n" + "".join(f"{k + 1},{code}\n" for k, code in enumerate(codes))
        return read(write_files(tmp_path, edges=NUMBERED, nodes=nodes), categorical="code")

    encoding = with_codes(1, 2, 3).fit_encoding()
    assert with_codes(1.0, 2.0, 3.0).graph(encoding).node_labels.tolist() == np.eye(3).tolist()
    with pytest.raises(InputError, match="line 3, column 'code': 'B' and most other cells are categories unseen"):
        with_codes(1, "B", "C").graph(encoding)
