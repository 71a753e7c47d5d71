"""One graph reads the same from a DataFrame, from JSON and from a sheet as it does from text."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import arc_columns, arcs, no_other_warnings, numbers, read_file

pytestmark = no_other_warnings
PATH = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 3]})


def labels(dataset):
    return [column.name for column in dataset.tables["nodes"].columns]


def with_nodes(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return read_file(tmp_path, "arcs.csv", PATH.to_csv(index=False), nodes_file=tmp_path / name, **options)


@pytest.mark.parametrize("last", ["United Kingdom", "average"])
@pytest.mark.parametrize("count", [4, 8])
def test_a_row_of_numbers_and_one_text_is_a_node(last, count):
    nodes = pd.DataFrame({"id": range(count), "age": 30, "h": 1.5, "y": ["low"] * (count - 1) + [last]})
    assert read(PATH, nodes=nodes).targets()[0].tolist() == nodes["y"].tolist()


def test_positions_do_not_stand_in_for_ids_that_lack_a_node():
    with pytest.raises(InputError, match="id_column='the_index'.*id_column='id'"):
        read(PATH, nodes=pd.DataFrame({"id": [0, 1, 2, 4, 5]}))


def test_the_index_of_a_frame_in_json(tmp_path):
    nodes = pd.DataFrame({"y": list("abcd")}, [2, 0, 3, 1])
    for orient in ("split", "columns"):
        dataset = with_nodes(tmp_path, "n.json", nodes.to_json(orient=orient))
        assert dict(zip(map(int, dataset.node_ids), dataset.targets()[0], strict=True)) == nodes["y"].to_dict()
    with pytest.raises(InputError, match="id_column='paper'"):
        with_nodes(tmp_path, "n.json", nodes.rename_axis("paper").reset_index().to_json())


def test_a_mark_that_heads_the_row_numbers(tmp_path):
    dataset = with_nodes(tmp_path, "n.tsv", "#\tid\tage\ty\n1\t2\t30\t0\n2\t0\t41\t1\n3\t3\t30\t1\n4\t1\t55\t0\n")
    assert (labels(dataset), dataset.targets()[0].tolist()) == (["age"], [0, 1, 1, 0])
    assert dataset.node_ids.tolist() == [*"2031"]


def test_a_mark_within_a_cell_of_several_lines(tmp_path):
    dataset = with_nodes(tmp_path, "n.csv", 'id,bio,y\n0,hi,a\n1,"hello\n#tag",b\n2,hi,a\n3,"x\n# y ""z""",b\n')
    assert dataset.targets()[0].tolist() == [*"abab"]


def test_a_vector_as_the_target():
    graph = nx.path_graph(4)
    records = [{"age": 30.5 + k, "y": [k % 2, 1 - k % 2]} for k in range(4)]
    nx.set_node_attributes(graph, dict(enumerate(records)))
    for data, more in ((graph, {}), ([read(graph), graph], {}), (PATH, {"nodes": pd.DataFrame(records)})):
        for target in ((), "y"):
            dataset = read(data, target=target, **more)
            assert (labels(dataset), dataset.targets()[0][:2].tolist()) == (["age"], [[0, 1], [1, 0]])
        assert labels(read(data, target="age", **more)) == []


def test_keys_in_the_index():
    edges = PATH.assign(calls=[5, 6, 7], texts=[6, 7, 5])
    for frame in (edges.groupby(["source", "target"]).sum(), edges.set_index("source")):
        assert (arcs(read(frame)), arc_columns(read(frame))) == ("0>1 1>2 2>3", ["calls", "texts"])
    nodes = pd.DataFrame({"graph": [*"aaaab"], "id": range(5)})
    assert read(PATH, nodes=nodes.set_index("graph")).graph_index.tolist() == [0, 0, 0, 0, 1]


def test_lists_in_json(tmp_path):
    assert arcs(read_file(tmp_path, "e.json", json.dumps([["source", "target"], [1, 2], [2, 3]]))) == "1>2 2>3"
    with pytest.raises(InputError, match="as an edge_index has: transpose it"):
        read_file(tmp_path, "e.json", json.dumps([list(range(9)), list(range(1, 10))]))


def test_gexf_has_a_weight_of_one_by_default_and_a_kind(tmp_path):
    nodes = "".join(f'<node id="{k}"/>' for k in range(3))
    edges = '<edge source="0" target="1" kind="foe"/><edge source="1" target="2" weight="8.0" kind="ally"/>'
    start = '<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2"><graph defaultedgetype="directed">'
    dataset = read_file(tmp_path, "g.gexf", f"{start}<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>")
    assert numbers(dataset, "arcs", "weight") == [1, 8]
    kind = dataset.tables["arcs"].find("kind")
    assert kind.texts[kind.codes].tolist() == ["foe", "ally"]
    declared = '<attribute id="0" title="kind" type="float"><default>1.5</default></attribute>'
    start += f'<attributes class="edge">{declared}</attributes>'
    dataset = read_file(tmp_path, "h.gexf", f"{start}<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>")
    assert numbers(dataset, "arcs", "kind") == [1.5, 1.5] and dataset.tables["arcs"].find("edge kind")


def test_a_split_with_a_stray_word_is_no_label():
    nodes = pd.DataFrame({"subset": ["train", "test", "unused", "train"], "y": np.arange(4) % 2})
    with pytest.raises(InputError, match="'unused' is none of train"):
        _ = read(PATH, nodes=nodes).split
    assert labels(read(PATH, nodes=nodes, keep="subset")) == ["subset"]
