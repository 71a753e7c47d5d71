"""A folder with edges.csv, nodes.csv and optionally graphs.csv."""

from pathlib import Path

from gnn_numba.data.columns import Table
from gnn_numba.data.readers.delimited import read_table
from gnn_numba.data.readers.formats import Format, Input
from gnn_numba.data.readers.text import plain_name
from gnn_numba.data.tables import GRAPH, NODE, SOURCE, TARGET, Raw, join
from gnn_numba.errors import InputError


def find(folder: Path, stem: str) -> Path | None:
    paths = sorted(path for path in folder.iterdir() if plain_name(path) in (f"{stem}.csv", f"{stem}.tsv"))
    if len(paths) > 1:
        raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}: keep one")
    return paths[0] if paths else None


def _read(given: Input) -> Raw:
    folder, decimal, notes = given.path, given.hints.decimal, given.notes
    notes.append(f"{folder}: a CSV folder")

    def table(stem: str, *required: tuple[str, ...]) -> Table | None:
        path = find(folder, stem)
        return None if path is None else read_table(path, list(required), decimal, notes)

    arcs = table("edges", SOURCE, TARGET)
    if arcs is None:
        raise InputError(f"{folder} has neither edges.csv (a CSV folder) nor a file NAME_A.txt (a TU folder)")
    return join(arcs, table("nodes", NODE), table("graphs", (*GRAPH, "id")), notes)


FORMAT = Format(lambda given: given.path.is_dir(), _read)
