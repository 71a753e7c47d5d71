"""Text files as people save them: compressed or not, in any usual encoding, with any line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from gnn_numba._memory import check_room, readable
from gnn_numba.data.columns import Notes
from gnn_numba.errors import InputError

DEEPEST = 100  # levels of GraphML elements or GML lists
LARGEST = 2**35  # bytes of text
_MOST_GROWTH, _SMALL = 500, 2**28
"""Beyond this size, a compressed file may not grow by more than this factor."""
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def plain_name(path: Path) -> str:
    """The file's name in lower case, without the ending of a compressor."""
    return (path.stem if path.suffix.lower() in (".gz", ".bz2", ".xz") else path.name).lower()


def _expanded(path: Path, stream: io.BufferedIOBase, packed: int) -> bytes:
    limit, out = min(max(_SMALL, _MOST_GROWTH * packed), LARGEST), io.BytesIO()
    while piece := stream.read(2**24):
        out.write(piece)
        if out.tell() > limit:
            raise InputError(
                f"{path} expands from {readable(packed)} to over {readable(limit)}, the limit for a compressed file of "
                "its size. If it is genuine, unpack it first"
            )
        check_room(2 * out.tell(), f"the contents of {path}")
    return out.getvalue()


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > LARGEST:
            raise InputError(f"{path} has {readable(size)}, and the limit is {readable(LARGEST)}")
        check_room(3 * size, f"the contents of {path}")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    for magic, opened in _COMPRESSED.items():
        if re.match(magic, data):
            try:
                return _expanded(path, opened(io.BytesIO(data)), len(data))
            except InputError:
                raise
            except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{path} is a damaged or truncated compressed file ({error})") from None
    return data


def _encoding(data: bytes) -> str | None:
    """The encoding, if it is not UTF-8."""
    for mark, name in _MARKS.items():
        if data.startswith(mark):
            return name
    head = data[:4000]
    for name, zeros, others in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if zeros.count(0) > 0.6 * len(zeros) and not others.count(0):
            return name
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return None


def to_utf8(path: Path, data: bytes, notes: Notes) -> bytes:
    """The text in UTF-8 with "\\n" line ends."""
    if data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar":
        raise InputError(f"{path} is an archive or a workbook: unpack it, or save it as CSV")
    if encoding := _encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: this is not text in UTF-8, UTF-16 or Windows-1252") from None
        notes.append(
            f"{path.name}: read as "
            f"{'Windows-1252, since it is not UTF-8' if encoding == 'cp1252' else encoding.upper()}"
        )
    if (zero := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, zero) + 1
        raise InputError(f"{path}, line {line}: a zero byte, so this is not a text file")
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if data.startswith(b"```"):  # pasted from Markdown
        data = re.sub(rb"(?m)^```\w*", b"", data)
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_text(path: Path, notes: Notes) -> bytes:
    return to_utf8(path, read_bytes(path), notes)
