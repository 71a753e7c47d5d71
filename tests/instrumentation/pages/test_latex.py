"""Text in LaTeX tables."""

from gnn_numba.instrumentation.pages import latex


def test_text_stays_text_in_latex():
    assert latex.text(r"\input{x} 5% & a_b") == r"\textbackslash{}input\{x\} 5\% \& a\_b"
    assert latex.text("t_R·s²") == r"$\mathit{t}_{R}${}$\cdot$s$^2$"
