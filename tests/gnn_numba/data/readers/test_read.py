"""`read` on all formats together: round trips, public data, the limits, and files of any bytes."""

import contextlib
import io
import re
import warnings
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba import DataWarning, InputError, MemoryLimitError, read
from tests.gnn_numba.data.support import INPUTS, arcs, arcs_by_id, no_other_warnings, read_text
from tests.support import DATA, needs_data

pytestmark = no_other_warnings


@needs_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mutagenesis", {"graphs": 230}),
        ("mutagenesis-friendly", {"graphs": 188}),
        ("mutagenesis-unfriendly", {"graphs": 42}),
        ("subgraph-15-7", {"components": 600, "nodes": 9000}),
        ("clique-10-5", {"components": 600, "nodes": 6000}),
        ("MUTAG", {"graphs": 188, "nodes": 3371, "arcs": 7442}),
        ("formats/as20graph.txt", {"nodes": 6474, "arcs": 26467, "self_loops": 1323, "max_in_degree": 1459}),
        ("formats/karate.mtx", {"nodes": 34, "arcs": 156}),
        ("formats/tinkerpop-modern.xml", {"nodes": 6, "arcs": 6}),
    ],
)
def test_public_data_sets(name, expected):
    dataset = read(DATA / name)
    assert expected.items() <= (dataset.counts() | {"components": dataset.structure.components().max() + 1}).items()


WRITERS = {
    "graphml": nx.write_graphml,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "adjlist": nx.write_adjlist,
    "txt": lambda graph, path: nx.write_edgelist(graph, path, data=["weight"]),
}


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("form", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
def test_round_trips_through_networkx(ending, form, tmp_path):
    for seed in range(6):
        rng, graph = np.random.default_rng(seed), form()
        names = [f"n{k}é" if seed % 2 else str(k) for k in rng.permutation(25)]
        graph.add_nodes_from(names)
        graph.add_weighted_edges_from(
            (names[u], names[v], float(rng.normal())) for u, v in rng.integers(25, size=(40, 2))
        )
        WRITERS[ending](graph, tmp_path / f"g.{ending}")
        dataset = read(tmp_path / f"g.{ending}")
        mirrored = form is nx.Graph and ending not in ("adjlist", "txt")  # which do not record it
        assert Counter(arcs_by_id(dataset)) == Counter(list((graph.to_directed() if mirrored else graph).edges()))
        assert ending == "txt" or sorted(map(str, dataset.node_ids)) == sorted(names)
        if ending != "adjlist":
            weight = dataset.tables["arcs"].find("weight")
            assert sorted(weight.numbers) == pytest.approx(sorted(w for *_, w in graph.edges(data="weight")))


PAJEK = '% a net\n*Vertices 4\n1 "a b" 0.1 0.2 ic Red\n2 c\n*Arcs\n1 2 2.5\n*Edges\n2 3\n*Arcslist\n4 1 2\n'
GML = 'Creator "x"\ngraph [ directed 1 node [ id 1 label "é" y 0 graphics [ x 1.5 ] ] node [ id 2 label "b" y 1 ]\n'
GML += "edge [ source 1 target 2 ] edge [ source 1 target 2 ] ]\n"
SIF = "a b\tpp\tc\td\nlone\nc\tpd\ta b\n"


@pytest.mark.parametrize(
    ("name", "content", "nodes", "expected"),
    [
        ("g.net", PAJEK, 4, "a b>c c>3 4>a b 4>c 3>c"),
        ("g.txt", "*vertices 2\n*matrix\n0 1\n0 0\n", 2, "1>2"),
        ("g.txt", GML, 2, "é>b é>b"),
        ("g.sif", SIF, 4, "a b>c a b>d c>a b"),
        ("g.sif", "a pp b c\n", 3, "a>b a>c"),
    ],
)
def test_files_that_other_programs_write(name, content, nodes, expected, tmp_path):
    dataset = read_text(tmp_path, content, name)
    assert (len(dataset.node_ids), arcs(dataset), dataset.graph().node_label_dim) == (nodes, expected, 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graphml", "<graphml>" + "<graph><node>" * 500, "nested more than 100"),
        ("g.gml", "graph [ " + "a [ " * 5000, "nested more than 100"),
        ("g.csv", "1," * 200_005 + "\n", "the limit is 200,000"),
        ("g.csv", "a" * (2**24 + 1), "over 16 MiB long"),
    ],
    ids=range(4),
)
def test_limits(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, content, name)


def _archive():
    np.savez(stream := io.BytesIO(), edge_index=[[0], [1]], x=np.eye(2, 64), y=[0, 1], train_mask=[True, False])
    return stream.getvalue()


SEEDS = {path.relative_to(INPUTS).as_posix(): path.read_bytes()[:1500] for path in sorted(INPUTS.rglob("*.*"))}
SEEDS |= {"g.net": PAJEK.encode(), "g.gml": GML.encode(), "g.sif": SIF.encode(), "g.npz": _archive()}
SEEDS |= {
    "m.mtx": b"%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 1.5\n",
    "m.csv": b",a,b\na,0,1\nb,1,0\n",
}
SEEDS |= {"g.json": b'{"nodes": [{"id": 1, "y": 0}, {"id": 2}], "links": [{"source": 1, "target": 2}]}'}
SEEDS |= {"e.json": b'[{"source": 1, "target": 2, "w": [1, 2]}]', "p.json": b"[[0, 1], [1, 2]]"}
SEEDS |= {"t.csv": b"Title\n,from,to,w\n0,a,b,1\n1,b,c,2\n,Total,,3\n"}
SEEDS |= {"d.txt": b"% sym dynamic\n1 2 1 5\n2 1 -1 6\n"}
PIECES = st.sampled_from(
    [*(bytes([mark]) for mark in b'\n\n\t ,,;"#%-.0019[]*:'), b"NA", b"1e999", b"9" * 30, b"", b""]
)


@settings(max_examples=600)
@given(
    st.sampled_from(list(SEEDS)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES | st.binary(max_size=3)), max_size=6),
)
def test_any_bytes_give_a_graph_or_an_input_error(tmp_path_factory, name, edits):
    warnings.simplefilter("ignore", DataWarning)
    folder, data = tmp_path_factory.getbasetemp() / "fuzz", SEEDS[name]
    for place, cut, piece in edits:
        start = int(place * len(data))
        data = data[:start] + piece + data[start + cut :]
    for other in (each for each in SEEDS if each.split("/")[0] == name.split("/")[0]):
        (folder / other).parent.mkdir(parents=True, exist_ok=True)
        (folder / other).write_bytes(data if other == name else SEEDS[other])
    with contextlib.suppress(InputError, MemoryLimitError):
        dataset = read(folder / name.split("/")[0])
        assert dataset.graph().num_nodes == len(dataset.node_ids) > 0
        assert len(dataset.targets()[0]) in (len(dataset.node_ids), len(dataset.graph_ids))


@pytest.mark.parametrize(
    ("name", "nodes", "expected", "arc_labels"),
    [
        ("id-from-to.csv", 3, "1>2 2>3 3>1 1>3", 2),
        ("index-column.csv", 3, "5>6 6>7 7>5 5>7", 0),
        ("triples.txt", 5, "rome>italy milan>italy italy>france paris>france", 2),
        ("hashtags.csv", 6, "#py>#go #go>#rs ann>#py ann>bob bob>cy", 0),
        ("float-ids.csv", 7, "11>10 12>11 13>12 14>13 15>14 16>15", 0),
        ("konect-multi.txt", 3, "1>2 2>1 2>3 1>3 2>1 1>2 3>2 3>1", 0),
        ("ogb", 7, "0>1 1>2 3>4 4>5 5>6 1>0 2>1 4>3 5>4 6>5", 0),
        ("ogb/edge.csv", 7, "0>1 1>2 3>4 4>5 5>6 1>0 2>1 4>3 5>4 6>5", 0),
        ("no-header", 3, "1>2 2>3", 0),
        ("graph.adjlist", 6, "0>1 0>5 1>2 2>3 3>4 4>5", 0),
    ],
)
def test_awkward_files(name, nodes, expected, arc_labels):
    dataset = read(INPUTS / name)
    assert (len(dataset.node_ids), arcs(dataset), dataset.graph().arc_label_dim) == (nodes, expected, arc_labels)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("node-table.csv", "as a table of nodes.*nodes_file="),
        ("no-size.mtx", "line 3: the size line.*in a comment"),
        ("ragged-tu", "T_node_labels.txt, line 2: more values than the 2"),
    ],
)
def test_refusals_give_the_real_cause(name, message):
    with pytest.raises(InputError, match=message) as caught:
        read(INPUTS / name)
    assert not re.search("(?i)quote|decimal", str(caught.value))


def test_a_graph_in_a_list_reads_as_it_does_alone(tmp_path):
    (tmp_path / "edges.csv").write_text("Source,Target,Type,Id,mass\n1,2,Undirected,0,10\n2,3,Directed,1,1000\n")
    alone = read(tmp_path / "edges.csv", log="mass")
    assert alone.graph().arc_labels.shape == (3, 1)
    for listed in (read([tmp_path / "edges.csv"], log="mass"), read([alone])):
        assert listed.edge_index.tolist() == alone.edge_index.tolist()
        assert [(each.name, each.low, each.high) for each in listed.fit_encoding().features] == [("mass", 1, 3)]
