"""What a file format is to `read`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gnn_numba.data.columns import Notes
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw
from gnn_numba.data.readers.text import plain_name, read_bytes, to_utf8


@dataclass
class Input:
    """A file or a folder, and what the user said about it. A file is read once, when first asked for."""

    path: Path
    hints: Hints
    notes: Notes

    @property
    def name(self) -> str:
        """In lower case, without the ending of a compressor."""
        return plain_name(self.path)

    @cached_property
    def data(self) -> bytes:
        """Decompressed."""
        return read_bytes(self.path)

    @cached_property
    def text(self) -> bytes:
        """In UTF-8, with plain line ends."""
        return to_utf8(self.path, self.data, self.notes)


@dataclass(frozen=True)
class Format:
    recognises: Callable[[Input], bool]
    read: Callable[[Input], Raw]
    tables: bool = False
    """Whether the hints on files and columns apply. Other formats say all that themselves."""
