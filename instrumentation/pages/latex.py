"""A table as LaTeX that pdflatex takes with no package but booktabs."""

import re

import pandas as pd

_SYMBOLS = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"$<$", ">": r"$>$",
    "|": r"$|$", "[": "{[}", "]": "{]}", "*": "{*}", "²": r"$^2$", "³": r"$^3$", "⁻": r"$^-$", "₁": r"$_1$",
    "·": r"$\cdot$", "×": r"$\times$", "÷": r"$\div$", "±": r"$\pm$", "–": "--", "−": r"$-$", "∂": r"$\partial$",
    "μ": r"$\mu$", "ρ": r"$\rho$", "φ": r"$\varphi$", "β": r"$\beta$", "‖": r"$\|$", "≤": r"$\le$", "≥": r"$\ge$",
    "←": r"$\leftarrow$", "Δ": r"$\Delta$", "≈": r"$\approx$",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}  # fmt: skip
_SUBSCRIPTED = re.compile(r"\b([CEt]|it)_([fghbRρφ])\b")


def text(value: object) -> str:
    """Any text, so that LaTeX prints it as it is. The paper's symbols get their subscripts."""
    parts = _SUBSCRIPTED.split(" ".join(str(value).split()))
    escaped = [part.translate(str.maketrans(_SYMBOLS)) for part in parts]
    symbols = (
        f"$\\mathit{{{name}}}_{{{below.strip('$')}}}$" for name, below in zip(escaped[1::3], escaped[2::3], strict=True)
    )
    return "".join(plain + symbol for plain, symbol in zip(escaped[::3], [*symbols, ""], strict=True)).replace(
        "$$", "${}$"
    )


def tabular(frame: pd.DataFrame) -> str:
    header, *rows = (
        " & ".join(map(text, row)) + r" \\" for row in [list(frame.columns), *frame.to_numpy(object).tolist()]
    )
    lines = [rf"\begin{{tabular}}{{{'l' * frame.shape[1]}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines, r"\end{tabular}", ""])
