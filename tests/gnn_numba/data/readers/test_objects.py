import networkx as nx
import pandas as pd

from gnn_numba import read
from tests.gnn_numba.data.support import EDGES, NODES, everything, no_other_warnings
from tests.support import write_files

pytestmark = no_other_warnings


def test_frames_and_networkx_agree_with_the_files(tmp_path):
    expected = everything(read(write_files(tmp_path, edges=EDGES, nodes=NODES)))
    edges, nodes = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("edges", "nodes"))
    assert everything(read(edges, nodes=nodes)) == everything(read(edges, nodes=nodes.set_index("id"))) == expected
    graph = nx.from_pandas_edgelist(edges, edge_attr="w", create_using=nx.DiGraph)
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    assert everything(read(graph)) == expected
    assert read(graph.to_undirected()).counts()["arcs"] == 6


def test_booleans_and_vectors_in_frames(tmp_path):
    nodes = pd.DataFrame({"id": [1, 2], "flag": [True, False], "v": [[0, 4], [2, 0]]})
    dataset = read(pd.DataFrame({"source": [1], "target": [2]}), nodes=nodes)
    saved = read(
        write_files(tmp_path, edges="source,target\n", nodes="id,flag,v_0,v_1,y\n1,True,0,4,True\n2,False,2,0,False\n")
    )
    assert (
        saved.graph(dataset.fit_encoding()).node_labels.tolist()
        == dataset.graph().node_labels.tolist()
        == [[1, -1, 1], [0, 1, -1]]
    )
    assert saved.targets()[0].tolist() == ["True", "False"]
