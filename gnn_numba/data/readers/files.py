"""A file as people save it: compressed or not, in any usual encoding, with any line ends. And what a format is."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from gnn_numba._memory import check_room, readable
from gnn_numba.data.columns import Notes
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers import unread
from gnn_numba.errors import GNNError, InputError

DEEPEST = 100  # levels of GraphML elements or GML lists
LARGEST = 2**35  # bytes of text
_SMALL = 2**28  # bytes, to which any compressed file may expand
_MOST_GROWTH = 500  # the factor by which it may expand beyond that
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# An object, a list of objects or of lists, or a pair on a line. "[1]" and "[[Title]]" may be ids.
_JSON = re.compile(
    rb"\s*+(?:(?:```|/[/*]|#)[^\n]*+\s*+)*+"  # after any remarks, which JSON does not allow
    rb"""(?:(?:\[\s*+)?\{\s*"[^"]*"\s*:|\[\s*+\[\s*(?:"[^"]*"|[-\d.]+)\s*,|\[[^][\n,]+,[^][\n]+\]\n)"""
)


def plain_name(path: Path) -> str:
    """The file's name in lower case, without the ending of a compressor."""
    compressed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst")
    return (path.stem if compressed else path.name).lower()


def _expanded(path: Path, stream: BinaryIO, packed: int) -> bytes:
    """All that a decompressor gives for a file of `packed` bytes, within the limits."""
    limit = min(max(_SMALL, _MOST_GROWTH * packed), LARGEST)
    out = io.BytesIO()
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
    """The contents of a file, decompressed."""
    from xopen import xopen

    try:
        size = path.stat().st_size
        if size > LARGEST:
            raise InputError(f"{path} has {readable(size)}, and the limit is {readable(LARGEST)}")
        check_room(3 * size, f"the contents of {path}")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if re.match(rb"BZh(?!\d1AY&SY)", data):  # xopen looks at too little of bzip2's signature
        return data
    stored = io.BytesIO(data)  # without a name, as a browser may unpack a file and keep its ending
    with errors_of_library(path, "compressed file"), xopen(stored, "rb", threads=0) as stream:
        return data if stream is stored else _expanded(path, stream, len(data))


def to_utf8(path: Path, data: bytes, notes: Notes) -> bytes:
    """The text in UTF-8 with "\\n" line ends."""
    from chardet import detect

    data = data.removesuffix(b"\x1a")  # DOS's end of a file
    encoding = detect(data, max_bytes=LARGEST, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None or (b"\0" in data and not encoding.startswith(("utf-16", "utf-32"))):
        unread.refuse_by_start(path, data)
        unread.refuse_by_ending(path, plain_name(path), binary=True)
        raise InputError(f"{path} is not a text file: it holds zero bytes or other control characters")
    if encoding == "ascii" and b"\r" not in data:  # which spares a large file two copies
        return data
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        is_cut = error.end == len(error.object) and error.reason.startswith(("unexpected end", "truncated"))
        problem = "ends within a character, so it was cut short" if is_cut else f"is not text in {encoding.upper()}"
        raise InputError(f"{path}, line {len(data[: error.start + 1].splitlines())}: the file {problem}") from None
    if not encoding.startswith(("ascii", "utf-8")):
        notes.append(f"{path.name}: read as {encoding.upper()}")
    return text.encode()


@contextmanager
def errors_of_library(path: Path, what: str) -> Iterator[None]:
    """Report whatever another library's parser raises as a fault of the file."""
    try:
        yield
    except (GNNError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is not a readable {what}, or is damaged or truncated: {str(error)[:200]}") from None


def read_text(path: Path, notes: Notes) -> bytes:
    """The text of a file, decompressed, in UTF-8 and with "\\n" line ends."""
    return to_utf8(path, read_bytes(path), notes)


@dataclass
class Input:
    """A file or a folder, and what the user said about it. A file is read once, when first asked for."""

    path: Path
    hints: Hints
    notes: Notes

    @property
    def name(self) -> str:
        """The file's name in lower case, without the ending of a compressor."""
        return plain_name(self.path)

    @cached_property
    def data(self) -> bytes:
        """The file's bytes, decompressed."""
        return read_bytes(self.path)

    @property
    def is_workbook(self) -> bool:
        return self.data.startswith(b"PK\x03\x04") and b"xl/workbook" in self.data

    @property
    def is_parquet(self) -> bool:
        return re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", self.data) is not None

    @cached_property
    def text(self) -> bytes:
        """The file's text in UTF-8, with "\\n" line ends. A workbook and a Parquet file have none."""
        return b"" if self.is_workbook or self.is_parquet else to_utf8(self.path, self.data, self.notes)

    @cached_property
    def json(self) -> Any:
        """What the file holds as JSON, or as a list of one value on each line. None for any other file."""
        if not (_JSON.match(self.text) or (self.name.endswith(".json") and re.match(rb"\s*[{\[]", self.text))):
            return None
        with errors_of_library(self.path, "JSON file"):
            if re.match(rb"[{\[][^\n]*[}\]]\s*\n\s*[{\[]", self.text) or self.name.endswith((".jsonl", ".ndjson")):
                return [json.loads(line) for line in self.text.splitlines() if line.strip()]
            return json.loads(self.text)


@dataclass(frozen=True)
class Format:
    """A file format: a test of whether a path is in it, and a function that reads it."""

    recognises: Callable[[Input], bool]
    read: Callable[[Input], Raw]
    tables: bool = False
    """Whether the options that choose files, columns and layouts apply. Other formats say all that themselves."""
