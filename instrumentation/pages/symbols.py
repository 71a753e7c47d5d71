"""The paper's symbols that have a subscript. Text spells them as t_R or C_h, and pages and figures typeset them."""

import re

SUBSCRIPTED = re.compile(r"(?<![\w.])(it|[CEtc])_([fghbRρφ]|uj)(?!\w)")
"""Its groups are the symbol's name and its subscript."""


def as_html(text: str) -> str:
    """Text that is already escaped, with each symbol in italics over its subscript. Markdown takes this too."""
    return SUBSCRIPTED.sub(r"<i>\1<sub>\2</sub></i>", text)


def as_math(text: str) -> str:
    """Text with each symbol as a formula for Matplotlib."""
    return SUBSCRIPTED.sub(r"$\1_{\2}$", text)
