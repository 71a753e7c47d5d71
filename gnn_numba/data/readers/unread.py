"""Formats that are not read. Each is named and refused, with a way to bring it in, so that none passes for a table."""

import re
from pathlib import Path
from typing import NamedTuple

from gnn_numba.errors import InputError, option

_TO_GRAPHML = "Convert it to GraphML"


class _Unread(NamedTuple):
    name: str
    endings: str
    start: bytes | None  # a pattern for the first bytes
    advice: str

    def error(self, path: Path, more: str = "") -> InputError:
        advice = f"Load it with {self.advice}, and pass that to gnn_numba.read" if "." in self.advice else self.advice
        return InputError(f"{path}: {self.name} files are not read. {advice}{more}")


_FORMATS = (
    _Unread("UCINET DL", ".dl", rb"(?is)\s*+dl[\s,]++(?:n[rcm]?\s*=|(?:n[rcm]?|format)\b.*?\bdata\s*:)", _TO_GRAPHML),
    _Unread(
        "Graphviz DOT",
        ".dot .gv",
        rb"(?is)\s*+(?:(?:(?://|#)[^\n]*+|/\*.*?\*/)\s*+)*+"  # "graph b {}" is a row of an edge list from NetworkX
        rb"""(?:strict\s+)?(?:di)?graph\b\s*+(?:"[^"]*"|[\w.\x80-\xff]+)?\s*\{(?![}'])""",
        "networkx.nx_pydot.read_dot",
    ),
    _Unread(
        "DIMACS",
        "",
        rb"\s*+(?:c\b[^\n]*+\s*+)*+p +(?:edges?|col|sp|max|min|asn|tw) +\d+ +\d+",
        "Keep its lines of e or a, without that letter",
    ),
    _Unread("LEDA", ".leda", rb"\s*+(?:#[^\n]*+\s*+)*+LEDA\.GRAPH\b", "networkx.read_leda"),
    _Unread("graph6", ".g6", rb">>graph6<<", "networkx.read_graph6"),
    _Unread("sparse6", ".s6", rb">>sparse6<<", "networkx.read_sparse6"),
    _Unread("GDF", ".gdf", rb"(?i)\s*nodedef>", _TO_GRAPHML),
    _Unread("METIS", ".graph .metis", None, _TO_GRAPHML),
    _Unread("Feather", ".feather .arrow", rb"ARROW1\x00", "pandas.read_feather"),
    _Unread("MATLAB", ".mat", rb"MATLAB \d\.\d MAT-file|# Created by Octave[^\n]*\n# name:", "scipy.io.loadmat"),
    _Unread("HDF5", ".h5 .hdf5", rb"\x89HDF", "pandas.read_hdf"),
    _Unread("NumPy .npy", ".npy", rb"\x93NUMPY", "Save the arcs with NumPy's savez, as an array named edge_index"),
    _Unread("Pickle", ".pkl .pickle .gpickle", None, "pickle.load"),
    _Unread("Archive", ".xls .ods", rb"(?s)PK\x03\x04|\xd0\xcf\x11\xe0|.{257}ustar", "Unpack it, or save it as CSV"),
)


def refuse_by_start(path: Path, data: bytes) -> None:
    """Refuse a file by how it starts, before it is taken for a table."""
    for each in _FORMATS:
        if each.start and re.match(each.start, data[: 2**16]):
            raise each.error(path)


def refuse_by_ending(path: Path, name: str, binary: bool) -> None:
    """Refuse a file by its `name`, which has no compressor's ending. `binary` says that it cannot be a text table."""
    for each in _FORMATS:
        if name.endswith(tuple(each.endings.split())) and (binary or each.name != "MATLAB"):  # which also saves text
            raise each.error(path, "" if binary else f". If it is an edge list, use {option('layout', 'arcs')}")
