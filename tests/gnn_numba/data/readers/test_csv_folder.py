import gzip

import numpy as np
import pandas as pd
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import EDGES, NODES, arcs, everything, no_other_warnings, read_text
from tests.support import write_files

pytestmark = no_other_warnings


def test_a_clean_folder(tmp_path):
    arcs, labels, arc_labels, ids, y, known = everything(read(write_files(tmp_path, edges=EDGES, nodes=NODES)))
    sizes, weights = np.array([1.5, 2.25, -3, 1000.5]), np.array([[0.5], [1.25], [-2]])
    assert (arcs, ids, y, known) == (
        [[0, 1, 2], [1, 2, 0]],
        list("abéd"),
        ["yes", "no", "no"],
        [True, True, False, True],
    )
    np.testing.assert_allclose(labels, np.c_[(sizes - sizes.mean()) / sizes.std(), [0, 1, 0, 0], [1, 0, 1, 1]])
    np.testing.assert_allclose(arc_labels, (weights - weights.mean()) / weights.std())


SAVED_AS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "capitals": lambda text: (
        text.split("\n", 1)[0].title().replace(",", ";") + "\n" + text.split("\n", 1)[1].replace(",", ";")
    ),
    "decimal commas": lambda text: text.replace(",", ";").replace("1000.5", "1 000.5").replace(".", ","),
    "title": lambda text: "The source and target of each id,,\n\n" + text,
    "sep line": lambda text: "sep=|\n" + text.replace(",", "|"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "comment": lambda text: text + "# the end",
}


@pytest.mark.parametrize("change", SAVED_AS)
def test_files_as_people_save_them(change, tmp_path):
    clean = everything(read(write_files(tmp_path / "clean", edges=EDGES, nodes=NODES)))
    folder = write_files(tmp_path / "saved", edges=SAVED_AS[change](EDGES), nodes=SAVED_AS[change](NODES))
    assert everything(read(folder)) == clean
    assert everything(read_text(tmp_path, SAVED_AS[change](EDGES))) == everything(read_text(tmp_path, EDGES))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": EDGES + f"a,{'z' * 90}y,1\n"}, "'z{90}y' is not listed"),
        ({"edges": EDGES + "\na,z,1\n"}, r"edges.csv, line 6, column 'target': 'z' is not listed"),
        ({"nodes": NODES + "b,1,red,no\n"}, r"nodes.csv, line 6, column 'id': 'b' is repeated from line 3"),
        (
            {"nodes": NODES.replace("red,yes", '"r\ned",yes').replace("-3", "tall")},
            r"nodes.csv, line 5, column 'size': 'tall' is not a number",
        ),
        ({"nodes": NODES.replace("-3", "inf")}, "line 4, column 'size': 'inf' is not a finite"),
        ({"edges": EDGES.replace("1.25", "1,25")}, "edges.csv, line 3: more cells"),
        ({"edges": EDGES + "a,b,1\n" * 400 + "a,b,1,2,3,4\n"}, "edges.csv, line 405: more cells"),
        ({"edges": EDGES.replace("b,é", '"b,é')}, "line 3: a quotation mark is never closed"),
        ({"edges": EDGES.replace("b,é", ",é")}, "line 3, column 'source': the id is empty"),
        ({"edges": 'source,target,w\na,b,"1,250"\nb,a,7\n'}, "line 2, column 'w': '1,250' may have a decimal mark"),
        ({"edges": "a\n"}, "line 1: 'a' is not a source and a target"),
        ({"edges": gzip.compress(EDGES.encode())[:-9]}, "not a readable compressed file"),
        ({"nodes": "id,x,X\na,1,2\n"}, "two columns named 'X'"),
        ({"nodes": "id,graph\na,1\nb,1\né,2\n"}, r"edges.csv, line 3: the arc joins b \(graph 1\) and é \(graph 2\)"),
    ],
)
def test_mistakes_name_the_file_and_line(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write_files(tmp_path, **{"edges": EDGES, "nodes": NODES} | files)).graph()


def test_tables_as_cora_was_first_published(tmp_path, cli):
    content = "".join(f"{100 + k}\t{k % 2}\t{k % 3 // 2}\t{('Theory', 'Rules')[k % 2]}\n" for k in range(30))
    folder = write_files(tmp_path, a__cites="".join(f"{100 + k}\t{101 + k}\n" for k in range(28)), a__content=content)
    apart = {"nodes_file": folder / "a.content"}
    for dataset in (
        read(folder),
        *(read(folder / "a.cites", **apart, target=name) for name in ((), "last", 4, "column_4")),
    ):
        assert dataset.targets()[0][:2].tolist() == ["Theory", "Rules"] and len(dataset.node_ids) == 30
        assert dataset.graph().node_label_dim == 2
    flags = folder / "a.cites", "--nodes-file", folder / "a.content"
    assert (
        cli("train", *flags, "--epochs", 2, "--out", tmp_path / "m")[0]
        == cli("evaluate", tmp_path / "m", *flags)[0]
        == 0
    )


def test_tables_of_nodes_under_other_names(tmp_path):
    nodes = "age,code,y\n30,a,0\n41,b,1\n52,c,0\n"
    folder = write_files(tmp_path, links="when,boss,staff\nmon,a,b\nmon,a,c\n", vertices=nodes)
    assert arcs(read(folder)) == "a>b a>c" and read(folder).graph().node_label_dim == 1
    frames = pd.read_csv(folder / "links.csv"), pd.read_csv(folder / "vertices.csv")
    assert (
        arcs(read(frames[0], nodes=frames[1], id_column="code", source_column="staff", target_column="boss"))
        == "b>a c>a"
    )
    assert arcs(read(pd.DataFrame([[0, 1], [0, 0]], list("ab"), list("ab")))) == "a>b"
