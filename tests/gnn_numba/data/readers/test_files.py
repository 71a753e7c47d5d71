import bz2
import gzip
import lzma

import pytest
from xopen import xopen

from gnn_numba import InputError, read
from gnn_numba.data.readers import files
from tests.gnn_numba.data.support import arcs, no_other_warnings, read_file, read_text

pytestmark = no_other_warnings

TABLE = "source,target\nZoë,André\nAndré,€uro\n"
ARCS = "Zoë>André André>€uro"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(encoding, tmp_path):
    assert arcs(read_file(tmp_path, "g.csv", TABLE.encode(encoding))) == ARCS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_last(encoding, tmp_path):
    text = "a,b\n" * 100_000 + "b,é\n"
    assert read_file(tmp_path, "g.csv", text.encode(encoding)).node_ids.tolist() == ["a", "b", "é"]


def test_the_end_of_a_dos_file(tmp_path):
    assert arcs(read_file(tmp_path, "g.txt", b"1 2\r\n\x1a")) == "1>2"


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_the_contents_show_the_compression(ending, tmp_path):
    path = tmp_path / f"g.sif.{ending}"
    with xopen(path, "wb", threads=0) as file:
        file.write(b"a pp b\n")
    packed = path.read_bytes()
    assert arcs(read(path)) == "a>b"
    assert arcs(read_file(tmp_path, "g.sif", packed)) == "a>b"
    assert arcs(read_file(tmp_path, path.name, "a pp b\n")) == "a>b"
    for damaged in (packed[:-6], packed[:10] + b"\xff" * 30):
        with pytest.raises(InputError, match="damaged or truncated"):
            read_file(tmp_path, path.name, damaged)


def test_other_bytes_are_not_text(tmp_path):
    with pytest.raises(InputError, match="not a text file"):
        read_file(tmp_path, "g.txt", bytes(range(256)))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_file_that_expands_without_bound(compress, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SMALL", 2**20)
    with pytest.raises(InputError, match="expands from"):
        read_text(tmp_path, compress(b"\n" * 2**22) * 8)
