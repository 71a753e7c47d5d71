"""Tables in Excel workbooks, in Parquet and in JSON, which pandas reads."""

import io
import re
import zipfile
from dataclasses import replace

import pandas as pd

from gnn_numba._memory import check_room
from gnn_numba.data import names
from gnn_numba.data.readers.files import Input, errors_of_library
from gnn_numba.errors import InputError, missing_extra, option

TITLES = {"arcs": "edge|link|relation|arcs", "nodes": "node|vertex|vertices", "graphs": "^graphs"}
"""Patterns for the name of a sheet or a file of each kind."""


def _sheets(file: Input) -> dict[str, Input]:
    """Each sheet that is not empty, as text. So it may have titles, totals and empty rows, as any table may."""
    with missing_extra(f"reading {file.path.name}", "excel"):
        import openpyxl  # noqa: F401
    with errors_of_library(file.path, "Excel workbook"):
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(file.data)).infolist())
        check_room(10 * size, f"the sheets of {file.path}")
        frames = pd.read_excel(io.BytesIO(file.data), None, header=None, dtype=object, na_filter=False)
    sheets = {}
    for title, frame in frames.items():
        if (filled := (frame != "").any()).any():
            path = file.path.with_name(f"{file.path.name}[{title}]")
            sheets[title] = sheet = replace(file, path=path, hints=replace(file.hints, separator="tab"))
            text = frame.loc[:, filled].to_csv(sep="\t", header=False, index=False, lineterminator="\n")
            sheet.data = sheet.text = text.encode()
    return sheets


def _kind_by_title(title: str) -> str | None:
    return next((kind for kind, pattern in TITLES.items() if re.search(pattern, title.lower())), None)


def _kind_by_header(sheet: Input) -> str | None:
    rows = [line.split("\t") for line in sheet.text[: 2**12].decode(errors="ignore").split("\n")[:10]]
    if any(map(names.named_ends, rows)):
        return "arcs"
    return "nodes" if any(names.bare(cell) in names.NODE for row in rows for cell in row) else None


def _of_workbook(file: Input, wanted: str) -> dict[str, Input]:
    """The sheets by their kind: by their titles, or else by their headers."""
    sheets = _sheets(file)
    if len(sheets) == 1:
        return {wanted: sheets.popitem()[1]}
    kinds = {title: _kind_by_title(title) for title in sheets}
    for title, sheet in sheets.items():
        if kinds[title] is None and (kind := _kind_by_header(sheet)) not in map(_kind_by_title, sheets):
            kinds[title] = kind
    found = [kind for kind in kinds.values() if kind]
    unused = [title for title in sheets if kinds[title] is None]
    lacks_nodes = wanted == "arcs" and "nodes" not in found and file.hints.nodes_file is None
    may_be_nodes = lacks_nodes and any(b"\t" in sheets[title].text for title in unused)
    if wanted not in found or len(set(found)) < len(found) or may_be_nodes:
        raise InputError(
            f"{file.path} has the sheets {', '.join(map(repr, sheets)) or 'none'}: name that of the arcs 'edges', and "
            f"any others 'nodes' and 'graphs', or save them apart for {option('nodes_file')}"
        )
    if unused:
        file.notes.append(f"{file.path.name}: the sheet(s) {', '.join(map(repr, unused))} are not read")
    return {kind: sheets[title] for title, kind in kinds.items() if kind}


def _of_json(file: Input, wanted: str) -> pd.DataFrame:
    """A list of records or of pairs, or the columns that `DataFrame.to_json` writes."""
    content = file.json
    if isinstance(content, dict) and len(content) == 1 and re.search(TITLES[wanted], next(iter(content))):
        (content,) = content.values()
    is_split = isinstance(content, dict) and {"columns", "data"} <= content.keys()
    needs_ends = wanted == "arcs" and isinstance(content, dict) and not (is_split or file.hints.source_column)
    if needs_ends and not names.named_ends(list(content)):
        raise InputError(
            f"{file.path} is JSON, but has neither 'nodes' with 'edges' or 'links', nor a list of arcs. Load it with "
            "NetworkX, and save it with node_link_data"
        )
    with errors_of_library(file.path, "table in JSON"):
        if is_split:
            return pd.DataFrame(content["data"], content.get("index"), content["columns"])
        frame = pd.DataFrame(content)
    if isinstance(content, list):
        first = list(map(str, frame.iloc[0])) if len(frame) else []
        return frame[1:].set_axis(first, axis=1).infer_objects() if names.named_ends(first) else frame
    if all(isinstance(key, str) and re.fullmatch("0|[1-9][0-9]{0,17}", key) for key in frame.index):
        frame.index = frame.index.astype("int64")  # JSON's keys are always text
    return frame


def tables_in(file: Input, wanted: str) -> dict[str, Input | pd.DataFrame]:
    """The tables of a file by their kind, of which the `wanted` one is always there. Text is left as it is."""
    if file.is_workbook:
        return dict(_of_workbook(file, wanted))
    if file.is_parquet:
        with missing_extra(f"reading {file.path.name}", "parquet"):
            import pyarrow.parquet
        with errors_of_library(file.path, "Parquet file"):
            sizes = pyarrow.parquet.read_metadata(io.BytesIO(file.data))
            check_room(32 * sizes.num_rows * sizes.num_columns, f"the cells of {file.path}")
            frame = pd.read_parquet(io.BytesIO(file.data))
    elif file.json is not None:
        frame = _of_json(file, wanted)
    else:
        return {wanted: file}
    frame.attrs["path"] = str(file.path)
    return {wanted: frame}
