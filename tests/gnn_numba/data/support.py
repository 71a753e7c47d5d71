"""What the tests of the readers share."""

import shlex
import warnings

import numpy as np
import pytest

from gnn_numba import DataWarning, read
from gnn_numba.experiments.cli.common import dataset_of
from gnn_numba.experiments.cli.flags import parser
from tests.support import ROOT

INPUTS = ROOT / "tests" / "inputs"
no_other_warnings = pytest.mark.filterwarnings("error::gnn_numba.DataWarning")


def allow_odd_ids():
    """Let this test have ids such as 7 and 007. A mark cannot do so, as that of the module overrides it."""
    warnings.filterwarnings("ignore", ".*(look alike|is not a whole number)", DataWarning)


def read_file(folder, name, content, **options):
    """Write text or bytes to a file, and read it."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read(folder / name, **options)


def arcs(dataset):
    """The arcs by their ids, as in "a>b b>c"."""
    return " ".join(">".join(map(str, dataset.node_ids[arc])) for arc in dataset.edge_index.T)


def numbers(dataset, table, name):
    column = dataset.tables[table].find(name)
    return column.numbers[column.codes].tolist()


def arc_columns(dataset):
    return [column.name for column in dataset.tables["arcs"].columns]


EDGES = "source,target,w\na,b,0.5\nb,é,1.25\né,a,-2\n"
NODES = "id,size,colour,y\na,1.5,red,yes\nb,2.25,blue,no\né,-3,red,\nd,1000.5,red,no\n"


def everything(dataset):
    """The arcs, labels, ids and targets as lists, to compare two readings by."""
    graph = dataset.graph()
    y, known = dataset.targets() if dataset.target_columns else (np.zeros(0), np.zeros(0, bool))
    return [
        array.tolist()
        for array in (graph.edge_index, graph.node_labels, graph.arc_labels, graph.node_ids, y[known], known)
    ]


def arcs_by_id(dataset):
    return [tuple(map(str, dataset.node_ids[arc])) for arc in dataset.edge_index.T]


def read_text(tmp_path, text, name="graph.txt", **options):
    """As `read_file`, for tests in which the file's name seldom matters."""
    return read_file(tmp_path, name, text, **options)


def following(advice, path):
    """The data as the flags of a message read it."""
    return dataset_of(parser().parse_args(["info", str(path), *shlex.split(advice)]))
