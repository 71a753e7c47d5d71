import numpy as np
import pytest

from gnn_numba import InputError, read
from tests.gnn_numba.data.support import INPUTS, arc_columns, arcs, no_other_warnings, numbers, read_file

pytestmark = no_other_warnings


def with_weight(text):
    return f"graph [ directed 1\nnode [ id 0 ] node [ id 1 ]\nedge [ source 0 target 1 weight {text} ]\n]\n"


def test_exponents_as_igraph_writes_them():
    dataset = read(INPUTS / "exponent.gml")
    assert arc_columns(dataset) == ["weight"]
    assert numbers(dataset, "arcs", "weight") == [1e-5, 3e-7]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1E5", 1e5),
        ("-2e+3", -2e3),
        ("+1e-2", 0.01),
        ("1.e2", 100),
        (".5e1", 5),
        ("2.5D-1", 0.25),
        ("# a remark\n1e2", 100),
    ],
)
def test_spellings_of_numbers(text, value, tmp_path):
    assert numbers(read_file(tmp_path, "g.gml", with_weight(text)), "arcs", "weight") == [value]


@pytest.mark.parametrize("text", ["NaN", "nan", "-nan", "NAN", "NA"])
def test_not_a_number_is_an_empty_cell(text, tmp_path):
    dataset = read_file(tmp_path, "g.gml", (INPUTS / "nan.gml").read_text().replace("NaN", text))
    np.testing.assert_array_equal(numbers(dataset, "nodes", "v"), [1.5, np.nan, 3])


@pytest.mark.parametrize("text", ["Inf", "-inf", "+INF", "Infinity"])
def test_an_infinite_column_is_named_and_can_be_left_out(text, tmp_path):
    with pytest.raises(InputError, match="column 'weight'.*not a finite number"):
        read_file(tmp_path, "g.gml", with_weight(text)).graph()
    assert read(tmp_path / "g.gml", ignore="weight").graph().num_arcs == 1


@pytest.mark.parametrize("text", ["1,5", "0x1F 2", "1e", "1.#INF\n", "1.2.3"])
def test_other_values_are_refused_with_their_line(text, tmp_path):
    with pytest.raises(InputError, match="line 3: the value of weight"):
        read_file(tmp_path, "g.gml", with_weight(text))


def test_comments_and_strings_are_no_syntax(tmp_path):
    text = '# a 5" disk [\ngraph [ directed 1 # "\nnode [ id 0 label "v 1e5 # ]" ]\nnode [ id 1 label "two\n lines" ]\n'
    text += "node [ id 2 label Nan ] edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]"
    assert arcs(read_file(tmp_path, "g.gml", text)) == "v 1e5 # ]>two lines two lines>Nan"
