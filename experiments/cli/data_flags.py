"""The flags that say how to read DATA. Each is a field of `Hints`."""

import argparse
from pathlib import Path

from gnn_numba.data.hints import LAYOUTS, MARKS

_ON_COLUMNS = {
    "target": "the column to predict, in place of y",
    "ignore": "leave a column out",
    "keep": "use a column that is left out as a row number, an id, a mask or a drawing attribute",
    "categorical": "treat a column's numbers as names",
    "log": "learn from, or learn, the logarithm of a column that spans decades",
}
_ROLES = {"source": "where the arcs start", "target": "where they end", "id": "the ids in the table of nodes"}
_YES_OR_NO = {
    "header": "whether the table of arcs has a header",
    "nodes-header": "whether the table of nodes has one",
    "comments": "whether # and %% start comments",
    "bipartite": "whether sources and targets are two kinds of nodes, even where their ids are the same",
}


def add_data_flags(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add DATA, which may be `optional`, the flags on how to read it, and --json."""
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="?" if optional else None,
        help="a table of arcs (text, .xlsx, Parquet or JSON); a folder of tables, of TU or of OGB; or GraphML, GEXF, "
        "GML, node-link JSON, Pajek, SIF, Matrix Market or .npz",
    )
    group = parser.add_argument_group("data", "`info` shows what is decided without these.")
    group.add_argument("--undirected", action="store_true", help="add the missing reverse of each arc")
    group.add_argument("--directed", action="store_true", help="add none, even where the format declares them")
    for name, text in _ON_COLUMNS.items():
        group.add_argument(f"--{name}", action="append", default=[], metavar="COLUMN", help=f"{text}; may be repeated")
    group.add_argument(
        "--unlabelled",
        "--unlabeled",
        action="append",
        default=[],
        metavar="VALUE",
        help="a target, such as -1, that means none",
    )
    group.add_argument("--split-index", type=int, metavar="K", help="which of the data's several splits to use, from 0")
    for name in ("nodes", "graphs"):
        group.add_argument(
            f"--{name}-file", type=Path, metavar="FILE", help=f"a table of the {name}, to go with a table of arcs"
        )
    for name, text in _ROLES.items():
        group.add_argument(f"--{name}-column", metavar="COLUMN", help=f"{text}, by name or by number from 1")
    group.add_argument("--layout", choices=LAYOUTS, help="what the table is")
    group.add_argument("--separator", metavar="MARK", help=f"between cells: {', '.join(MARKS)}")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (. or ,)")
    for name, text in _YES_OR_NO.items():
        group.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
