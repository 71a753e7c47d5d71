import gzip

import pytest
import scipy.io

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import INPUTS, arcs, no_other_warnings, read_file
from tests.support import write_files

pytestmark = no_other_warnings

STARTS = [
    ("DL", (INPUTS / "isolated.dl").read_bytes()),
    ("DL", b"dl n 3 format edgelist1\ndata:\n1 2\n"),
    ("DL", b"DL\nNR = 2, NC = 2\nDATA:\n0 1\n1 0\n"),
    ("DOT", b'// roads\n/* and\nrails */ strict digraph "a b" {\na -> b\n}\n'),
    ("DOT", b"graph\n{\na -- b\n}\n"),
    ("GDF", b"nodedef>name VARCHAR,label VARCHAR\na,b\n"),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("name", "content"), STARTS)
def test_a_format_is_named_by_its_contents(name, content, pack, tmp_path):
    with pytest.raises(InputError, match=f"{name} files are not read.*(networkx|pandas|GraphML)"):
        read_file(tmp_path, "g.txt", pack(content))


@pytest.mark.parametrize(("name", "ending"), [("DL", "DL"), ("DOT", "gv"), ("Feather", "feather")])
def test_a_format_is_named_by_its_ending_unless_a_layout_is_given(name, ending, tmp_path):
    with pytest.raises(InputError, match=f"{name} files are not read.*(networkx|pandas|GraphML)"):
        read_file(tmp_path, f"g.{ending}.gz", gzip.compress(b"1 2\n"))
    assert arcs(read(tmp_path / f"g.{ending}.gz", layout="arcs")) == "1>2"


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlab(version, tmp_path):
    scipy.io.savemat(tmp_path / "g.mat", {"A": [[0.0, 1.0], [1.0, 0.0]]}, format=version)
    with pytest.raises(InputError, match="MATLAB files are not read.*loadmat"):
        read(tmp_path / "g.mat")
    assert arcs(read_file(tmp_path, "plain.mat", "1 2\n")) == "1>2"


def test_tables_of_nodes_and_folders(tmp_path):
    folder = write_files(tmp_path / "data", edges__feather=b"ARROW1\x00", nodes__h5=b"\x89HDF\x00")
    with pytest.raises(InputError, match="edges.feather: Feather"):
        read(folder)
    with pytest.raises(InputError, match="nodes.h5: HDF5"):
        read_file(tmp_path, "g.txt", "1 2\n", nodes_file=folder / "nodes.h5")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DL AA\nAA UA\n", "DL>AA AA>UA"),
        ("graph tree {}\ntree leaf {}\n", "graph>tree tree>leaf"),
        ("[1] [2]\n[2] [3]\n", "[1]>[2] [2]>[3]"),
        ("PAR1 F2\nF2 F5\n", "PAR1>F2 F2>F5"),
    ],
)
def test_ids_may_look_like_a_signature(text, expected, tmp_path):
    assert arcs(read_file(tmp_path, "g.txt", text)) == expected
