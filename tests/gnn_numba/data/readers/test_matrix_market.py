import bz2

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import INPUTS, arcs, no_other_warnings, read_file, read_text

pytestmark = no_other_warnings


def test_without_a_banner():
    with pytest.raises(InputError, match="lacks the first line.*Add one such as"):
        read(INPUTS / "no-banner.mtx")


def test_an_edge_list_with_the_ending(tmp_path):
    with pytest.raises(InputError, match="lacks the first line.*layout='arcs'"):
        read_file(tmp_path, "m.mtx", "2 1\n3 2\n")
    assert arcs(read(tmp_path / "m.mtx", layout="arcs")) == "2>1 3>2"


def test_a_size_line_in_an_edge_list(tmp_path):
    with pytest.raises(InputError, match="line 1 looks like a count"):
        read_file(tmp_path, "m.txt", "3 3 2\n2 1 5\n3 2 6\n")


@pytest.mark.parametrize("name", ["m.mtx", "m.txt"])
def test_a_title_above_the_banner(name, tmp_path):
    text = "Roads\n\n%%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n"
    assert arcs(read_file(tmp_path, name, text)) == "2>1 1>2"
    with pytest.raises(InputError, match="line 5"):
        read_file(tmp_path, name, text.replace("2 1", "2 x"))


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_array])
def test_matrix_market(symmetry, form, tmp_path):
    matrix = np.array([[1.0, 2, 0], [2 if symmetry == "symmetric" else 0, 0, 0], [0, 0, 0]])
    scipy.io.mmwrite(tmp_path / "m.mtx", form(matrix), symmetry=symmetry)
    for dataset in (read(tmp_path / "m.mtx"), read(scipy.sparse.csr_array(matrix))):
        assert sorted(dataset.edge_index.T.tolist()) == np.argwhere(matrix).tolist() and dataset.graph().num_nodes == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("2 2 1\n1 2 0,5\n", "line 3"),
        ("2 3 1\n1 2 1\n", "square"),
        ("2 2 2\n1 2 1\n", "Truncated"),
        ("2 2 1\n1 3 1\n", "Line 3"),
    ],
)
def test_matrix_market_mistakes(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, "%%MatrixMarket matrix coordinate real general\n" + body, "m.mtx")


def test_stored_zeros_are_not_arcs():
    matrix = scipy.sparse.csr_array(np.ones((2, 2)))
    matrix.setdiag(0)
    assert read(matrix).edge_index.tolist() == [[0, 1], [1, 0]] and matrix.nnz == 4


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia"])
def test_round_trips_through_scipy(form, tmp_path):
    matrix = scipy.sparse.random_array((12, 12), density=0.2, format=form, random_state=len(form) + ord(form[2]))
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix.toarray() if form in ("bsr", "dia") else matrix)
    for dataset in map(read, (tmp_path / "m.npz", tmp_path / "m.mtx", matrix)):
        weight, found = dataset.tables["arcs"].columns[0], np.zeros((12, 12))
        found[*dataset.edge_index] = weight.numbers[weight.codes]
        assert np.allclose(found, matrix.toarray()) and dataset.edge_index.shape[1] == np.count_nonzero(found)


def test_repeated_entries_are_summed_and_fortran_is_read(tmp_path):
    dataset = read(scipy.sparse.coo_array(([1, 2, 5, -5], ([0, 0, 1, 1], [1, 1, 0, 0])), (2, 2)))
    assert arcs(dataset) == "0>1" and dataset.tables["arcs"].columns[0].numbers.tolist() == [3]
    body = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 +1.5\n2 1 2.5D+01\n"
    for level in (1, 9):
        assert read_text(tmp_path, bz2.compress(body, level), "m.mtx").tables["arcs"].columns[0].numbers.tolist() == [
            1.5,
            25,
        ]
