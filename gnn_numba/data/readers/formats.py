"""What a file format is to `read`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gnn_numba.data.columns import Notes
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.text import errors_of_library, plain_name, read_bytes, to_utf8

# An object, a list of objects or of lists, or a pair on a line. "[1]" and "[[Title]]" may be ids.
_JSON = re.compile(
    rb"\s*+(?:(?:```|/[/*]|#)[^\n]*+\s*+)*+"  # after any remarks, which JSON does not allow
    rb"""(?:(?:\[\s*+)?\{\s*"[^"]*"\s*:|\[\s*+\[\s*(?:"[^"]*"|[-\d.]+)\s*,|\[[^][\n,]+,[^][\n]+\]\n)"""
)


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
