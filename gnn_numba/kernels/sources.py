"""Short hashes of source code, which may lie in a zip. They tell whether something that was kept is still valid."""

import hashlib
import linecache
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable


def text_digest(text: str) -> str:
    """A short hash of a text."""
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def digest_of_file(function: Callable) -> str:
    """A short hash of the file that defines a function."""
    return text_digest("".join(linecache.getlines(function.__code__.co_filename, function.__globals__)))


def digest_of_packages(*names: str) -> str:
    """A short hash of all the modules in some packages."""
    sources = (source for name in names for source in _sources(resources.files(name)))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:10]


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
