"""A page of text, tables and figures, written as Markdown and as HTML that holds its own figures.

Beside it go each figure as PNG, SVG and PDF in `figures/`, and each table as LaTeX in `tables/`.
"""

import base64
import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token
from matplotlib.figure import Figure

from gnn_numba import storage

from . import notation, style

_CSS = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 1040px; margin: 1.2em auto; padding: 0 1em }
h2 { margin-top: 1.3em; border-bottom: 1px solid #ddd } h3 { margin-top: 1.8em } img { max-width: 100% }
table { border-collapse: collapse; font-size: 14px; display: block; overflow-x: auto;
        font-variant-numeric: tabular-nums }
th, td { padding: 4px 10px; border-bottom: 1px solid #e3e3e3; text-align: left } th { border-bottom: 2px solid #999 }
code { background: #f3f3f3; padding: 0 3px; font-size: 90% } a { color: #0072B2 }
blockquote { margin: 1em 0; padding: 1px 1em; border-left: 4px solid #0072B2; background: #f5f9fc }
h1 { font-size: 1.6em; margin: 0 0 .4em } sub { line-height: 0 } li { margin: .2em 0 }
.source { font: 12.5px/1.35 ui-monospace, monospace } .source th { color: #666; font-weight: normal }
.source td, .source th { vertical-align: top; padding: 0 5px; border: 0; text-align: right; white-space: pre }
.source td:last-child { text-align: left; border-left: 1px solid #ccc; white-space: pre-wrap; min-width: 36em }
@media (max-width: 700px) { td { white-space: nowrap } }
details { margin: 1em 0 } summary { cursor: pointer; color: #0072B2 }
"""
# An underscore between two letters or digits is no markup, so `it_f` needs no backslash.
_MARKUP = re.compile(r"([\\`*\[\]|#!~]|(?<![^\W_])_|_(?![^\W_]))")


def literal(text: object) -> str:
    """Escape any text, so that Markdown and HTML show it as it is, on one line."""
    one_line = " ".join(str(text).split())
    return _MARKUP.sub(r"\\\1", html.escape(one_line, quote=False))


def csv_link(name: str) -> str:
    """A Markdown link to NAME.csv beside the page."""
    return f"[{name}.csv]({name}.csv)"


class _Html(str):
    """A block of our own that is HTML already. In any other block, a tag is shown as text."""


def _anchor(heading: str) -> str:
    """The name by which a link finds a heading, as GitHub and MkDocs make it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def link_to(text: str, page: str, heading: str = "") -> str:
    """A Markdown link to a page in the same folder, or to one of its sections."""
    return f"[{text}]({page}.md{'#' * bool(heading)}{_anchor(heading)})"


def _typeset_markdown(block: str) -> str:
    """A block with its symbols typeset, but for those in code and in the alternative text of a picture."""
    if block.startswith("![") or isinstance(block, _Html):
        return block
    pieces = block.split("`")
    pieces[::2] = map(notation.as_html, pieces[::2])
    return "`".join(pieces)


def _renderer() -> MarkdownIt:
    """Markdown to HTML, with typeset symbols and an anchor on each heading."""

    def text(_: object, tokens: list[Token], k: int, *_rest: object) -> str:
        return notation.as_html(escapeHtml(tokens[k].content))

    def heading(_: object, tokens: list[Token], k: int, *_rest: object) -> str:
        return f'<{tokens[k].tag} id="{_anchor(tokens[k + 1].content)}">'

    renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
    renderer.add_render_rule("text", text)
    renderer.add_render_rule("heading_open", heading)
    return renderer


class Page:
    """A report that is put together from top to bottom, and then written to a folder."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks = [f"# {literal(title)}"]
        self.files: dict[str, bytes] = {}  # the figures and LaTeX tables, by their path from the page
        self._figure_count = 0

    def add(self, *blocks: str) -> None:
        """Add paragraphs or headings, in Markdown."""
        self.blocks += blocks

    def add_html(self, block: str) -> None:
        """Add a block of HTML, in which the caller has escaped all text."""
        self.add(_Html(block))

    @contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """Hide what is added within the block, until the reader clicks on the summary."""
        self.add(_Html(f'<details markdown="1"><summary>{html.escape(summary, quote=False)}</summary>'))
        yield
        self.add(_Html("</details>"))

    def bullets(self, items: list[str]) -> None:
        """Add a list, of which each item is Markdown."""
        self.add("\n".join(f"- {item}" for item in items))

    def table(self, name: str, frame: pd.DataFrame) -> None:
        """Add a table of plain text, and keep it as tables/NAME.tex. A cell's last word "fails" is set in bold."""
        self.files[f"tables/{name}.tex"] = notation.tabular(frame).encode()
        rule = ["---"] * frame.shape[1]
        rows = [list(frame.columns), rule, *frame.to_numpy(object).tolist()]
        text = "\n".join("| " + " | ".join(map(literal, row)) + " |" for row in rows)
        self.add(text.replace(" fails |", " **fails** |"))

    def figure(self, name: str, figure: Figure, caption: str, source: str) -> None:
        """Add a figure, with a link to its data in SOURCE.csv. Call this within `style.panels`.

        The caption must say what is drawn, as it is the alternative text too.
        """
        for suffix, content in style.render(figure).items():
            self.files[f"figures/{name}.{suffix}"] = content
        self._figure_count += 1
        copies = f"[SVG](figures/{name}.svg), [PDF](figures/{name}.pdf)"
        alternative = re.sub(r"[\[\]`*]", "", caption)
        self.add(
            f"![{alternative}](figures/{name}.png)",
            f"**Figure {self._figure_count}.** {caption} Data: {csv_link(source)}. Also as {copies}.",
        )

    def write(self, folder: Path, name: str = "report") -> None:
        """Write NAME.md, NAME.html, the figures and the tables."""
        blocks = list(self.blocks)
        if any(file.endswith(".tex") for file in self.files):
            blocks.append("Each table is also in `tables/` as LaTeX.")
        markdown = "\n\n".join(map(_typeset_markdown, blocks)) + "\n"
        pages = {f"{name}.md": markdown.encode(), f"{name}.html": self._html(blocks).encode()}
        for path, content in (self.files | pages).items():
            with storage.replacing(folder / path) as file:
                file.write(content)

    def _html(self, blocks: list[str]) -> str:
        renderer = _renderer()
        body = "".join(block if isinstance(block, _Html) else renderer.render(block) for block in blocks)
        body = re.sub(r'(<a href="\w+)\.md', r"\1.html", body)  # links to the pages beside this one
        for name, content in self.files.items():
            if name.endswith(".png"):
                encoded = base64.b64encode(content).decode()
                body = body.replace(f'src="{name}"', f'src="data:image/png;base64,{encoded}"')
        head = (
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>{html.escape(self.title)}</title><style>{_CSS}</style>"
        )
        return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}</body></html>\n'
