"""Which lines of a text table are comments. An id may start with # or % too, or hold a #."""

import re
from collections.abc import Callable

from gnn_numba.data.readers.files import Input
from gnn_numba.data.readers.lines import SPACE, Line, is_number, usual_width
from gnn_numba.errors import InputError, either, option

_MARKS = (b"#", b"%", b"```")
_MARKED = re.compile(rb'\n[ \t]*"?(?:[#%]|```)[^\n]*')
_AT_TOP = re.compile(rb'(?:[ \t]*(?:"?(?:[#%]|```)[^\n]*)?\n)*+')
_REMARK = rb'[ \t]+#(?=\s|$|\w+ +[A-Za-z])[^\n"]*$'  # "#tag" alone is a cell


def is_comment(line: Line) -> bool:
    return line.text.lstrip(' \t"').encode().startswith(_MARKS)


def uncommented(line: Line) -> Line:
    """A comment without its mark, which a spreadsheet may have put within the first cell's quotes."""
    return Line(line.number, re.sub(r'^\s*("?)[#%]+[ \t]*', r"\1", line.text))


def before_remark(line: Line) -> Line:
    """A line of numbers without the comment at its end."""
    return Line(line.number, re.sub(r"^([-+\d.]+[\s,;|][-+\d\s.,;|]*\d)\s+#.*", r"\1", line.text))


def blanked(
    file: Input, rows: list[Line], separator: str, is_header: Callable[[list[str]], bool], of_arcs: bool
) -> bytes:
    """The text with its comments blanked. `rows` are its first lines that are surely none."""
    data, told = file.text, file.hints.comments
    if told is False or not any(mark[:1] in data for mark in _MARKS):
        return data
    top = next(_AT_TOP.finditer(data)).end()
    end = len(data) if any(data.find(mark[:1], top) >= 0 for mark in _MARKS) else top
    width = usual_width(rows, separator)
    ids_are_numbers = all(is_number(cell) for line in rows[1:] or rows for cell in line.fields(separator)[:1])
    ends_a_cell = rf'[^"]+(?:""[^"]*)*"(?:{re.escape(separator)}|$)'  # a quoted one, of several lines
    like_rows = []

    def blank(found: re.Match[bytes]) -> bytes:
        line = Line(0, found[0][1:].decode())
        if found.start() >= top and line.text.count('"') % 2 and re.match(ends_a_cell, line.text):
            return found[0]
        is_prose = not re.match(r'\s*"?[#%][^\s#%]', line.text) and (separator == SPACE or found.start() < top)
        if told or ids_are_numbers or is_prose or len(line.fields(separator)) != width or width < 2:
            return b"\n"
        if is_header(uncommented(line).fields(separator)):
            return b"\n"
        like_rows.append(line.text)
        return found[0]

    data = b"".join([_MARKED.sub(blank, b"\n" + data[:end])[1:], memoryview(data)[end:]])
    between = rb"[ \t]" if separator == SPACE else re.escape(separator).encode()
    if like_rows and of_arcs and not re.search(rb'[^\s#%%]%b+ ?"?[#%%][^\s#%%]' % between, data):  # a marked target
        raise InputError(f"{file.path}: {like_rows[0][:60]!r} may be a comment, or an arc. {either('comments')}")
    if end > top and of_arcs and b"#" in data:
        last_cell = rb"\S" if separator == SPACE or told else between + rb" ?[-+]?[\d.]+(?:[eE][-+]?\d+)?"
        data, count = re.subn(rb"(?m)(%b)%b" % (last_cell, _REMARK), rb"\1", data)
        if count:
            file.notes.append(f"{file.path.name}: {count:,} row(s) end in a # comment ({option('comments', True)})")
    return data
