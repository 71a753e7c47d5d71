"""Text files as people save them: compressed or not, in any usual encoding, with any line ends."""

import bz2
import codecs
import gzip
import lzma
import zlib
from pathlib import Path

from gnn_numba.data.columns import Notes
from gnn_numba.errors import InputError

_COMPRESSED = {b"\x1f\x8b": gzip.decompress, b"BZh91AY": bz2.decompress, b"\xfd7zXZ": lzma.decompress}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def plain_name(path: Path) -> str:
    """The file's name in lower case, without the ending of a compressor."""
    return (path.stem if path.suffix.lower() in (".gz", ".bz2", ".xz") else path.name).lower()


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    for magic, decompress in _COMPRESSED.items():
        if data.startswith(magic):
            try:
                return decompress(data)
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
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_text(path: Path, notes: Notes) -> bytes:
    return to_utf8(path, read_bytes(path), notes)
