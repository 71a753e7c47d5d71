"""Workbooks, Parquet, JSON and GEXF."""

import json

import networkx as nx
import pandas as pd
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import EDGES, NODES, arcs, everything, no_other_warnings, read_file
from tests.support import write_files

pytestmark = no_other_warnings


@pytest.fixture
def clean(tmp_path):
    """The frames of a CSV folder, and what is read from it."""
    folder = write_files(tmp_path / "clean", edges=EDGES, nodes=NODES)
    return {name: pd.read_csv(folder / f"{name}.csv") for name in ("edges", "nodes")}, everything(read(folder))


@pytest.mark.parametrize(
    ("ending", "write"),
    [
        ("parquet", pd.DataFrame.to_parquet),
        ("xlsx", pd.DataFrame.to_excel),
        ("json", pd.DataFrame.to_json),
        ("json", lambda frame, path: frame.to_json(path, orient="records")),
        ("json", lambda frame, path: frame.to_json(path, orient="split")),
        ("jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
    ],
)
def test_a_folder_of_tables_in_any_format(ending, write, clean, tmp_path):
    frames, expected = clean
    for name, frame in frames.items():
        write(frame, tmp_path / f"{name}.{ending}")
    assert everything(read(tmp_path)) == expected
    path = tmp_path / f"edges.{ending}"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"edges.{ending}"):
        read(tmp_path)


@pytest.mark.parametrize("titles", [("Links", "Nodes"), ("Sheet2", "Sheet1")])
def test_a_workbook_with_titles_and_margins(titles, clean, tmp_path):
    frames, expected = clean
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for title, frame in zip(titles, frames.values(), strict=True):
            frame.to_excel(writer, sheet_name=title, index=False, startrow=2, startcol=1)
            writer.sheets[title]["B1"] = "Survey of 2020"
    assert everything(read(tmp_path / "book.xlsx")) == expected


def test_a_workbook_of_several_tables_of_arcs(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for year in ("2019", "2020"):
            clean[0]["edges"].to_excel(writer, sheet_name=year)
    with pytest.raises(InputError, match="has the sheets '2019', '2020': name that of the arcs 'edges'"):
        read(tmp_path / "book.xlsx")


@pytest.mark.parametrize("form", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("name", ["edges", "links", "gexf"])
def test_graphs_from_networkx(name, form, tmp_path):
    graph = form()
    graph.add_nodes_from((node, {"height": k / 2, "y": k % 2}) for k, node in enumerate(("fir", "elm", "ash", "yew")))
    graph.add_weighted_edges_from([("fir", "elm", 2.0), ("fir", "elm", 3.0), ("elm", "ash", 0.5)])
    if name == "gexf":
        nx.write_gexf(graph, tmp_path / "g")
    else:
        content = nx.node_link_data(graph)
        content[name] = content.pop("edges" if "edges" in content else "links")
        (tmp_path / "g").write_text(json.dumps(content))
    assert everything(read(tmp_path / "g")) == everything(read(graph))


@pytest.mark.parametrize("ends", [(1, 0), ("Orrin", "Nuala")])
def test_d3_links_by_position_or_by_name(ends, tmp_path):
    nodes = [{"name": "Nuala", "age": 23}, {"name": "Orrin", "age": 61}, {"name": "Petra", "age": 35}]
    content = {"nodes": nodes, "links": [{"source": ends[0], "target": ends[1]}]}
    dataset = read_file(tmp_path, "g.json", json.dumps(content))
    assert (arcs(dataset), dataset.graph().node_labels.shape) == ("Orrin>Nuala Nuala>Orrin", (3, 1))
    assert len(read_file(tmp_path, "g.json", json.dumps([content] * 2)).graph_ids) == 2


def test_other_json(tmp_path):
    assert arcs(read_file(tmp_path, "g.txt", "[[0, 1], [1, 2]]")) == "0>1 1>2"
    assert arcs(read_file(tmp_path, "g.txt", '{"edges": [{"from": "a", "to": "b"}]}')) == "a>b"
    with pytest.raises(InputError, match="has neither 'nodes' with 'edges'"):
        read_file(tmp_path, "g.json", '{"a": ["b", "c"], "b": ["a", "c"]}')


def test_graphology_nests_the_attributes_and_the_direction(tmp_path):
    nodes = [{"key": "a", "attributes": {"age": 30}}, {"key": "b", "attributes": {"age": 50}}]
    edges = [{"source": "a", "target": "b", "attributes": {"weight": 2.5}}]
    dataset = read_file(
        tmp_path, "g.json", json.dumps({"options": {"type": "directed"}, "nodes": nodes, "edges": edges})
    )
    assert arcs(dataset) == "a>b" and [each.name for each in dataset.fit_encoding().features] == ["age", "weight"]
