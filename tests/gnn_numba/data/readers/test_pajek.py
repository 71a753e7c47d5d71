import pytest

from gnn_numba import DataWarning, InputError
from tests.gnn_numba.data.support import INPUTS, arcs, no_other_warnings, numbers, read_file

pytestmark = no_other_warnings


@pytest.mark.parametrize("title", ["Three villages", "*** 3 villages ***", "*Network villages\nof 1990"])
def test_a_title_is_skipped_with_a_note(title, tmp_path):
    dataset = read_file(tmp_path, "g.net", (INPUTS / "title.net").read_text().replace("Three villages", title))
    assert arcs(dataset) == "a>b a>c b>c"
    assert "skipped line" in dataset.notes[0]


def test_two_modes_relations_and_sections_that_are_not_read(tmp_path):
    text = '*Vertices 3 1\n1 a box size 2\n*Matrix :1 "likes"\n0 2,5\n*Arcs\n7: 2 1\n*Vector v\n*Vertices 3\n1\n2\n3\n'
    with pytest.warns(DataWarning, match=r"line 7: the section \*vector"):
        dataset = read_file(tmp_path, "g.net", text)
    assert arcs(dataset) == "a>3 2>a 3>a" and numbers(dataset, "arcs", "weight") == [2.5, 1]
    assert dataset.tables["arcs"].find("relation").texts.tolist() == ["likes", "7"]
    assert numbers(dataset, "nodes", "size")[0] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*Vertices 2\n*Arcs\n1 2\n1 3\n", "line 4: '3' is not a vertex"),
        ("*Vertices 2\n*Arcs\n1\n", "line 3: '' is not a vertex"),
        ("*Vertices 2\n1 a\n1 b\n", "line 3.*repeated from line 2"),
        ("*Vertices 2\n*Matrix\n0 1 0\n", "line 3: the matrix must have 2 rows of 2"),
        ("*Vertices 2\n*Arcs\n*Vertices 2\n", "line 3: a second network"),
        ("*Network n\n*Arcs\n1 2\n", "line 2: .Vertices and their number must come first"),
    ],
)
def test_mistakes_name_their_line(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_file(tmp_path, "g.net", text)
