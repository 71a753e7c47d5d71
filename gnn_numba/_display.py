"""How results show themselves, in a terminal and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd


class Shown(ABC):
    """A result that is a few named facts, and perhaps a table."""

    @abstractmethod
    def _facts(self) -> dict[str, str]: ...

    def _table(self) -> pd.DataFrame | None:
        return None

    def __repr__(self) -> str:
        facts, table = self._facts(), self._table()
        lines = [f"{name:<{max(map(len, facts))}}  {text}" for name, text in facts.items()]
        lines += [] if table is None else table.to_string(index=False).splitlines()
        return "\n  ".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        left, table = 'style="text-align: left"', self._table()
        rows = "".join(
            f"<tr><th {left}>{html.escape(name)}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in self._facts().items()
        )
        below = "" if table is None else table.to_html(index=False, border=0)
        # The classes keep a notebook from reading users' dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{type(self).__name__}</b><table>{rows}</table>{below}</div>'
        )
