"""A model's formulas as a page of text or of LaTeX, with their symbols and assumptions."""

import textwrap
from collections.abc import Sequence

from ..pages import notation as typeset
from .derivation import Derivation
from .notation import LATEX, TEXT, Notation

_LINE = 120


def _title(derived: Derivation) -> str:
    options = derived.model.options
    return (
        f"{derived.measure.capitalize()} of the {options.kind} model in the {derived.schedule.name} schedule, with the "
        f"{derived.loss.replace('_', '-')} loss and {derived.sizes.optimizer}."
    )


def _costs(derived: Derivation, notation: Notation) -> list[tuple[str, str, str]]:
    """The name, the executions and the cost of each instruction, and then of an epoch and a prediction."""
    rows = []
    for name, cost in derived.costs.items():
        runs = notation.write(derived.executions[name]) if name in derived.executions else ""
        rows.append((name, runs, notation.write(cost)))
    return rows


def _symbols(derived: Derivation, notation: Notation) -> list[tuple[str, str, str]]:
    """Each symbol, its meaning, and its definition if it has one."""
    rows = []
    for symbol, meaning in derived.meanings.items():
        definition = notation.write(derived.definitions[symbol]) if symbol in derived.definitions else ""
        rows.append((notation.write(symbol), meaning, definition))
    return rows


def _notes(derived: Derivation) -> list[str]:
    has_brackets = any("[" in TEXT.write(each) for each in (*derived.costs.values(), *derived.definitions.values()))
    return ["A condition in square brackets is 1 if it holds, and 0 if not."] if has_brackets else []


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows with aligned columns, of which the last wraps."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, last in rows:
        start = "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=False))
        lines += textwrap.wrap(last, _LINE, initial_indent=start, subsequent_indent=" " * len(start))
    return lines


def as_text(derived: Derivation) -> str:
    """The page for a terminal."""
    header = ("instruction", "runs", f"{derived.measure} of one run")
    symbols = [
        (symbol, f"{meaning}: {definition}" if definition else meaning)
        for symbol, meaning, definition in _symbols(derived, TEXT)
    ]
    sizes = ", ".join(f"{symbol} = {size}" for symbol, size in derived.sizes_of_model().items())
    sections = [
        [_title(derived), f"This model has {sizes}."],
        _columns([header, *_costs(derived, TEXT)]),
        _columns(symbols) + _notes(derived),
        ["Assumptions:", *_columns([("-", assumption) for assumption in derived.assumptions])],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _math(text: str) -> str:
    return f"${text}$" if text else ""


def _tabular(header: Sequence[str], rows: Sequence[Sequence[str]], last_width: float) -> list[str]:
    """A table whose last column wraps."""
    columns = "l" * (len(header) - 1) + rf"p{{{last_width}\linewidth}}"
    head, *body = (" & ".join([*cells, rf"\raggedright {last} \tabularnewline"]) for *cells, last in (header, *rows))
    opening = [r"\begin{center}\small", rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}"]
    return [*opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{center}"]


def as_latex(derived: Derivation) -> str:
    """The page for a paper. It needs no package but booktabs."""
    costs = [(typeset.text(name), _math(runs), _math(cost)) for name, runs, cost in _costs(derived, LATEX)]
    instructions = costs[: len(derived.executions)]
    totals = [(name.capitalize(), cost) for name, _, cost in costs[len(derived.executions) :]]
    symbols = []
    for symbol, meaning, definition in _symbols(derived, LATEX):
        text = typeset.text(meaning)
        symbols.append((_math(symbol), f"{text}: {_math(definition)}" if definition else text))
    measure = derived.measure.capitalize()
    lines = [
        r"% Needs \usepackage{booktabs}",
        typeset.text(_title(derived)),
        *_tabular(("Instruction", "Runs", f"{measure} of one run"), instructions, last_width=0.45),
        *_tabular(("Total", measure), totals, last_width=0.8),
        *_tabular(("Symbol", "Meaning"), symbols, last_width=0.8),
        *map(typeset.text, _notes(derived)),
        "The counts assume the following.",
        r"\begin{itemize}",
        *(rf"\item {typeset.text(assumption)}" for assumption in derived.assumptions),
        r"\end{itemize}",
    ]
    return "\n".join(lines)
