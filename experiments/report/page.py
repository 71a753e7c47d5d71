"""A page is written once, in Markdown. The HTML is rendered from that, with the figures inside it."""

import base64
import html
import re
from pathlib import Path

import pandas as pd
from markdown_it import MarkdownIt

from gnn_numba.data import storage

_CSS = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 1040px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ddd } h3 { margin-top: 1.8em } img { max-width: 100% }
table { border-collapse: collapse; font-size: 14px; display: block; overflow-x: auto;
        font-variant-numeric: tabular-nums }
th, td { padding: 4px 10px; border-bottom: 1px solid #e3e3e3; text-align: left } th { border-bottom: 2px solid #999 }
code { background: #f3f3f3; padding: 0 3px; font-size: 90% } a { color: #0072B2 }
blockquote { margin: 1em 0; padding: 1px 1em; border-left: 4px solid #0072B2; background: #f5f9fc }
"""


def literal(text: object) -> str:
    """A user's text, so that Markdown and HTML show it as it is."""
    return re.sub(
        r"([\\`*\[\]|#!~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", html.escape(" ".join(str(text).split()), quote=False)
    )


def links(*names: str) -> str:
    return ", ".join(f"[{name}.csv]({name}.csv)" for name in names)


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks = [f"# {literal(title)}"]
        self.figures: dict[str, bytes] = {}

    def add(self, *blocks: str) -> None:
        self.blocks += blocks

    def bullets(self, items: list[str]) -> None:
        self.add("\n".join(f"- {item}" for item in items))

    def table(self, frame: pd.DataFrame) -> None:
        rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
        self.add("\n".join("| " + " | ".join(map(literal, row)) + " |" for row in rows))

    def figure(self, name: str, image: bytes, caption: str, *sources: str) -> None:
        self.figures[f"figures/{name}.png"] = image
        self.add(
            f"![{caption.split('. ')[0]}](figures/{name}.png)",
            f"**Figure {len(self.figures)}.** {caption} Data: {links(*sources)}.",
        )

    def write(self, folder: Path) -> None:
        markdown = "\n\n".join(self.blocks) + "\n"
        body = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
        for name, image in self.figures.items():
            body = body.replace(f'src="{name}"', f'src="data:image/png;base64,{base64.b64encode(image).decode()}"')
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        head += f"<title>{html.escape(self.title)}</title>"
        document = (
            f'<!DOCTYPE html>\n<html lang="en"><head>{head}<style>{_CSS}</style></head>\n<body>\n{body}</body></html>\n'
        )
        for name, content in (
            self.figures | {"report.md": markdown.encode(), "report.html": document.encode()}
        ).items():
            with storage.replacing(folder / name) as file:
                file.write(content)
