"""The paper's symbols in HTML, in figures and in LaTeX, and tables that pdflatex accepts with no package but booktabs.

Text spells a subscript as in t_R or C_h.
"""

import re
from collections.abc import Iterable

import pandas as pd

SUBSCRIPTED = re.compile(r"(?<![\w.])(it|[CEtc])_([fghbRρφ]|uj)(?!\w)")
"""Its groups are the symbol's name and its subscript."""


def as_html(text: str) -> str:
    """Text that is already escaped, with each symbol in italics over its subscript. Markdown takes this too."""
    return SUBSCRIPTED.sub(r"<i>\1<sub>\2</sub></i>", text)


def as_math(text: str) -> str:
    """Text with each symbol as a formula for Matplotlib."""
    return SUBSCRIPTED.sub(r"$\1_{\2}$", text)


_SYMBOLS = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"$<$", ">": r"$>$",
    "|": r"$|$", "[": "{[}", "]": "{]}", "*": "{*}", "²": r"$^2$", "³": r"$^3$", "⁻": r"$^-$", "₁": r"$_1$",
    "·": r"$\cdot$", "×": r"$\times$", "÷": r"$\div$", "±": r"$\pm$", "–": "--", "−": r"$-$", "∂": r"$\partial$",
    "μ": r"$\mu$", "ρ": r"$\rho$", "φ": r"$\varphi$", "β": r"$\beta$", "‖": r"$\|$", "≤": r"$\le$", "≥": r"$\ge$",
    "←": r"$\leftarrow$", "Δ": r"$\Delta$", "≈": r"$\approx$",
}  # fmt: skip
_ESCAPES = str.maketrans(_SYMBOLS | {mark: f"\\{mark}" for mark in "&%$#_{}"})


def _subscripted(name: str, subscript: str) -> str:
    """A symbol such as t_R, set in math mode."""
    subscript = subscript.translate(_ESCAPES).strip("$")
    return rf"$\mathit{{{name}}}_{{{subscript}}}$"


def text(value: object) -> str:
    """Escape any text, so that LaTeX prints it as it is. The paper's symbols get their subscripts."""
    one_line = " ".join(str(value).split())
    result = ""
    done = 0
    for symbol in SUBSCRIPTED.finditer(one_line):
        result += one_line[done : symbol.start()].translate(_ESCAPES) + _subscripted(*symbol.groups())
        done = symbol.end()
    result += one_line[done:].translate(_ESCAPES)
    return result.replace("$$", "${}$")  # two dollar signs would start display math


def _row(cells: Iterable[object]) -> str:
    return " & ".join(map(text, cells)) + r" \\"


def tabular(frame: pd.DataFrame) -> str:
    """The table as a `tabular` environment with left-aligned columns."""
    alignment = "l" * frame.shape[1]
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _row(frame.columns),
        r"\midrule",
        *map(_row, frame.to_numpy(object).tolist()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
