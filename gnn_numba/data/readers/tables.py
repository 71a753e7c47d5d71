"""A table of arcs, alone or with tables of nodes and graphs: as files, as sheets or in a folder."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from gnn_numba.data import ids, layouts
from gnn_numba.data.codes import TEXT
from gnn_numba.data.raw import Ends, Raw
from gnn_numba.data.readers import documents, konect, objects, unread
from gnn_numba.data.readers.documents import TITLES
from gnn_numba.data.readers.files import Format, Input, plain_name
from gnn_numba.data.readers.neighbour_lists import adjacency_list, is_adjacency_list
from gnn_numba.data.readers.sheets import Sheet
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, either, option

_ENDINGS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl")
_TABLE = rf".*\.({'|'.join(_ENDINGS)}|txt|tab|dat)$"
_LIKELY_NAMES = {
    "edges": rf"(?={_TABLE}).*({TITLES['arcs']})|.*\.(cites|edges|edgelist)$",
    "nodes": rf"(?={_TABLE}).*({TITLES['nodes']})|.*\.(content|nodes)$",
}
_NO_DATA = r"^(\.|~\$)|\.(history|split)\.csv$"  # hidden, Excel's lock, or written by `train`
Opened: TypeAlias = Sheet | pd.DataFrame


def _opened(found: Input | pd.DataFrame, kind: str) -> Opened:
    if isinstance(found, pd.DataFrame):
        return found
    if kind != "arcs" or not (found.hints.layout or found.hints.source_column):
        unread.refuse_by_start(found.path, found.text)
        unread.refuse_by_ending(found.path, found.name, binary=False)
    return Sheet(found, kind)


def _table(opened: Opened, kind: str, file: Input, other: Opened | None) -> Table:
    if isinstance(opened, Sheet):
        return opened.table(other if isinstance(other, Sheet) else None)
    return objects.table_of_frame(opened.attrs["path"], opened, kind, file.hints)


def _gives_sizes(row: list[str], nodes: int, arcs: int) -> bool:
    """Whether a first row could count the other arcs, and the nodes, to which it would itself have added up to two."""
    if arcs > 3 and row[:2] in ([str(nodes - added), str(arcs)] for added in range(3)):
        return True
    as_in_matrix_market = arcs > 1 and row == [row[0], row[0], str(arcs)] and row[0].isdecimal()
    return as_in_matrix_market and int(row[0][:18]) >= nodes


def _check_rows(raw: Raw, sheet: Sheet) -> None:
    """Stop at rows that are probably no arcs, where no list of nodes can say so."""
    hints, node_ids, where = sheet.file.hints, raw.node_ids, raw.arcs.source.where
    if not raw.arcs.headed and hints.header is None and _gives_sizes(sheet.rows[0], len(node_ids), raw.arcs.rows - 1):
        raise InputError(
            f"{where(0)} looks like a count of nodes and arcs. Skip it with {option('header', True)}, or read it as an "
            f"arc with {option('header', False)}"
        )
    if node_ids.dtype.kind == "i":
        return
    if b" # " in sheet.data and hints.comments is None:
        with_mark = [node for node, text in enumerate(node_ids.tolist()) if " # " in text]
        if with_mark and not set(with_mark) & set(raw.edge_index[0].tolist()):
            odd = str(node_ids[with_mark[0]])[:60]
            raise InputError(f"{sheet.path}: {odd!r} may be an id, or end in a comment. {either('comments')}")
    if sheet.lines[0].text.startswith('"') and sheet.holds("NA") and b'"NA"' not in sheet.data and "NA" in node_ids:
        row = int((node_ids[raw.edge_index] == "NA").any(axis=0).argmax())
        raise InputError(f"{where(row)}: NA without quotes is R's mark for a missing id. Delete such rows, or quote it")
    ids.check_spellings(node_ids, raw.edge_index, raw.arcs.source, sheet.file.notes)


def _arcs_of_text(sheet: Sheet, nodes: Opened | None, remarks: str) -> Table | Ends:
    hints, notes = sheet.file.hints, sheet.file.notes
    form = konect.form_of(remarks)
    if (nodes is not None and not sheet.lines) or ((form is None or hints.layout) and is_adjacency_list(sheet)):
        return layouts.as_kinds(adjacency_list(sheet), hints, notes)
    table = _table(sheet, "arcs", sheet.file, nodes)
    if not table.rows and nodes is None:
        raise InputError(f"{sheet.path} lists no arcs")
    table.columns[2:] = [column for column in table.columns[2:] if column.head(2) != ["{}"]]  # NetworkX's for no labels
    found = re.search(r"\n%\s*(\d{1,18})\s+\d" if form else r"Edges:\s*(\d{1,18})(?![\d,.])", remarks)
    if found and table.rows not in (int(found[1]), 2 * int(found[1])):
        notes.warn(f"{sheet.path.name}: its comments promise {int(found[1]):,} edges, but it lists {table.rows:,}")
    return konect.ends_of(table, form, hints, notes) if form else table


def _read_tables(file: Input, nodes_file: Path | None, graphs_file: Path | None) -> Raw:
    """Read a file of arcs, and join it to the files of nodes and of graphs. A workbook may hold those itself."""
    found = documents.tables_in(file, "arcs")
    for kind, path in (("nodes", nodes_file), ("graphs", graphs_file)):
        if path is not None:
            found[kind] = documents.tables_in(replace(file, path=path), kind)[kind]
    opened = {kind: _opened(each, kind) for kind, each in found.items()}
    sheet = opened["arcs"]
    remarks = "\n".join(line.text.strip() for line in sheet.remarks) if isinstance(sheet, Sheet) else ""
    if isinstance(sheet, Sheet):
        arcs = _arcs_of_text(sheet, opened.get("nodes"), remarks)
    else:
        arcs = _table(sheet, "arcs", file, None)
    nodes, graphs = (
        _table(opened[kind], kind, file, opened.get(other)) if kind in opened else None
        for kind, other in (("nodes", "arcs"), ("graphs", "nodes"))
    )
    raw = layouts.graph_of(arcs, nodes, graphs, file.hints, file.notes)
    if isinstance(sheet, Sheet):
        raw.symmetric |= re.search(r"(?im)^#\s*undirected graph", remarks) is not None
        if set(raw.keys) == {"source_column", "target_column"} and isinstance(arcs, Table) and not file.hints.bipartite:
            _check_rows(raw, sheet)
        raw.node_ids = raw.node_ids.astype(TEXT, copy=False)
        raw.graph_ids = raw.graph_ids.astype(TEXT, copy=False) if len(raw.graph_ids) > 1 else raw.graph_ids
    return raw


def _read_file(file: Input) -> Raw:
    """Read a file that no other format has claimed."""
    path, hints = file.path, file.hints
    kind, _, ending = file.name.partition(".")
    if kind in ("nodes", "graphs") and ending == "csv" and not (hints.layout or hints.source_column):
        raise InputError(
            f"{path} is a table of {kind}, not of arcs. If edges.csv is beside it, give the folder, "
            f"{path.absolute().parent}. Or read the table of arcs, and give this one with "
            f"{option(kind + '_file', 'FILE')}"
        )
    if kind == "edges" and path.with_name(f"nodes.{ending}").exists() and hints.nodes_file is None:
        file.notes.warn(f"nodes.{ending} beside {path.name} is not read; to use it, give the folder {path.parent}")
    return _read_tables(file, hints.nodes_file, hints.graphs_file)


TABLE = Format(lambda file: True, _read_file, tables=True)


def _standard_file(folder: Path, stem: str) -> Path | None:
    """The folder's STEM.csv, or else a table of that name in another format. It may be compressed."""
    for endings in (_ENDINGS[:2], _ENDINGS[2:]):
        paths = sorted(path for path in folder.iterdir() if plain_name(path) in [f"{stem}.{each}" for each in endings])
        if len(paths) > 1:
            raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}: keep one")
        if paths:
            return paths[0]
    return None


def _likely_files(folder: Path, kind: str) -> list[Path]:
    """The files whose names suggest a table of this kind, which is "edges" or "nodes"."""
    visible = [path for path in folder.iterdir() if not re.search(_NO_DATA, path.name)]
    return sorted(path for path in visible if re.match(_LIKELY_NAMES[kind], plain_name(path)))


def _guess_files(folder: Path, nodes: Path | None) -> tuple[Path, Path | None]:
    """The files of the arcs and the nodes in a folder without edges.csv. That of the nodes may be known."""
    for_arcs = _likely_files(folder, "edges")
    for_nodes = [nodes] if nodes else [path for path in _likely_files(folder, "nodes") if path not in for_arcs]
    if not for_arcs:
        for path in sorted(folder.glob("edges.*")):
            unread.refuse_by_ending(path, plain_name(path), binary=True)
    if len(for_arcs) != 1 or len(for_nodes) > 1:
        rivals = " and ".join(path.name for path in (for_nodes if len(for_arcs) == 1 else for_arcs)[:5])
        raise InputError(
            (f"{rivals} could each be meant, and " if rivals else "")
            + f"{folder} has neither edges.csv (a CSV folder), NAME_A.txt (a TU folder) nor num-node-list.csv (OGB). "
            f"Read the table of arcs, and give that of the nodes with {option('nodes_file', 'FILE')}"
        )
    return for_arcs[0], for_nodes[0] if for_nodes else None


def _read_folder(given: Input) -> Raw:
    folder = given.path
    arcs = _standard_file(folder, "edges")
    nodes = given.hints.nodes_file or _standard_file(folder, "nodes")
    if arcs is None:
        arcs, nodes = _guess_files(folder, nodes)
    and_nodes = f" and the nodes in {nodes.name}" if nodes else ""
    given.notes.append(f"{folder}: a CSV folder, with the arcs in {arcs.name}{and_nodes}")
    graphs = given.hints.graphs_file or _standard_file(folder, "graphs")
    return _read_tables(replace(given, path=arcs), nodes, graphs)


CSV_FOLDER = Format(lambda given: given.path.is_dir(), _read_folder, tables=True)
