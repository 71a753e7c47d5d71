"""Text in LaTeX tables."""

from gnn_numba.instrumentation.pages import notation


def test_text_stays_text_in_latex():
    assert notation.text(r"\input{x} 5% & a_b") == r"\textbackslash{}input\{x\} 5\% \& a\_b"
    assert notation.text("t_R·s²") == r"$\mathit{t}_{R}${}$\cdot$s$^2$"
