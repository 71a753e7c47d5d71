"""Other libraries' files and objects, the limits, and files of any bytes."""

import bz2
import contextlib
import gzip
import io
import lzma
from collections import Counter

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from gnn_numba import InputError, MemoryLimitError, read
from gnn_numba.data.readers import text
from tests.gnn_numba.test_readers import arcs_by_id, read_text
from tests.gnn_numba.test_roles import INPUTS, arcs
from tests.support import require_extra, write_files

pytestmark = pytest.mark.filterwarnings("ignore::gnn_numba.DataWarning")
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


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia"])
def test_round_trips_through_scipy(form, tmp_path):
    matrix = scipy.sparse.random_array((12, 12), density=0.2, format=form, random_state=len(form) + ord(form[2]))
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix.toarray() if form in ("bsr", "dia") else matrix)
    for dataset in map(read, (tmp_path / "m.npz", tmp_path / "m.mtx", matrix)):
        weight, found = dataset.tables["arcs"].columns[0], np.zeros((12, 12))
        found[*dataset.edge_index] = weight.numbers[weight.codes]
        assert np.allclose(found, matrix.toarray()) and dataset.edge_index.shape[1] == np.count_nonzero(found)


def test_repeated_entries_are_summed_and_fortran_is_read(tmp_path):
    dataset = read(scipy.sparse.coo_array(([1, 2, 5, -5], ([0, 0, 1, 1], [1, 1, 0, 0])), (2, 2)))
    assert arcs(dataset) == "0>1" and dataset.tables["arcs"].columns[0].numbers.tolist() == [3]
    body = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 +1.5\n2 1 2.5D+01\n"
    for level in (1, 9):
        assert read_text(tmp_path, bz2.compress(body, level), "m.mtx").tables["arcs"].columns[0].numbers.tolist() == [
            1.5,
            25,
        ]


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


def test_real_pyg_objects():
    require_extra("torch_geometric", "peers")
    import torch
    from torch_geometric.data import Batch, Data, HeteroData
    from torch_geometric.transforms import ToSparseTensor

    x, edge_index, masks = torch.eye(3), torch.tensor([[0, 1], [1, 2]]), torch.tensor([[1, 0], [0, 1], [0, 0]]).bool()
    plain = Data(x=x, edge_index=edge_index, y=torch.tensor([0, 1, 0]), train_mask=masks, test_mask=~masks.any(1))
    assert [read(plain, split_index=k).split.tolist() for k in (None, 1)] == [[0, -1, 2], [-1, 0, 2]]
    encoding = read(plain).fit_encoding(indicators=True)
    forms = [Data(x=each, edge_index=edge_index) for each in (x.to_sparse(), x.to_sparse_csr(), x.bfloat16())]
    for data in (*forms, ToSparseTensor(layout=torch.sparse_csr)(plain.clone())):
        assert arcs(read(data)) == "0>1 1>2" and read(data).graph(encoding).node_labels.tolist() == x.tolist()
    assert read(plain).graph(read(forms[0]).fit_encoding()).node_labels.toarray().tolist() == x.tolist()
    assert read(Data(x=x)).graph().num_arcs == 0 and len(read(Batch.from_data_list([plain, plain])).graph_ids) == 2
    with pytest.raises(InputError, match="to_homogeneous"):
        read(HeteroData({"a": {"x": x}}))
    for empty, other in ((Data(x=x[:0]), Data(x=x)), (nx.Graph(), nx.path_graph(2))):
        with pytest.raises(InputError, match="graph 1 of the list has no nodes"):
            read([other, empty])
    with pytest.raises(InputError, match="has 2 split"):
        read(plain, split_index=2)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_file_that_expands_without_bound(compress, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SMALL", 2**20)
    with pytest.raises(InputError, match="expands from"):
        read_text(tmp_path, compress(b"\n" * 2**22) * 8)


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
