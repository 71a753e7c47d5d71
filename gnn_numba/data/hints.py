"""What the user says about the data. Each field is an argument of `read`, which describes it, and a flag."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from gnn_numba.data.columns import key
from gnn_numba.errors import InputError, choice, option, whole

Names = str | Sequence[str]
MATRIX_LAYOUTS = ("matrix", "incidence", "biadjacency")
LAYOUTS = ("arcs", "triples", *MATRIX_LAYOUTS, "adjacency-list")
_OF_THE_DATA = ("undirected", "directed", "decimal", "unlabelled", "bipartite")
_OF_THE_FILE = ("layout", "header", "nodes_header", "separator", "comments")
MARKS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}


def _as_names(argument: str, given: object) -> tuple[str, ...]:
    """One name or number, or several, as a tuple of strings."""
    if isinstance(given, str | int):
        return (str(given),)
    if not isinstance(given, Iterable):
        raise InputError(f"{argument} must be a name or a list of names; got {given!r}")
    return tuple(map(str, given))


@dataclass(frozen=True)
class Hints:
    """The options of `read`, checked and in one form."""

    undirected: bool = False
    target: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    decimal: str | None = None
    header: bool | None = None
    split_index: int | None = None
    source_column: str | None = None
    target_column: str | None = None
    id_column: str | None = None
    nodes_file: Path | None = None
    graphs_file: Path | None = None
    nodes_header: bool | None = None
    layout: str | None = None
    separator: str | None = None
    comments: bool | None = None
    directed: bool = False
    keep: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    bipartite: bool | None = None
    trained: Mapping[str, Any] = field(default_factory=dict)
    """How a model's training data was read. Its columns of ends and ids apply where a table has them."""

    def __post_init__(self) -> None:
        values = vars(self)  # by which a frozen dataclass can set its own fields
        choice("decimal", self.decimal, (None, ".", ","))
        for name in ("target", "ignore", "categorical", "log", "keep", "unlabelled"):
            values[name] = _as_names(name, values[name])
        if self.split_index is not None:
            values["split_index"] = whole("split_index", self.split_index, 0)
        choice("layout", self.layout, (None, *LAYOUTS))
        choice("separator", self.separator, (None, *MARKS, *MARKS.values()))
        for name in ("source_column", "target_column", "id_column"):
            if values[name] is not None:
                values[name] = str(values[name])
        for name in ("nodes_file", "graphs_file"):
            if isinstance(values[name], str | os.PathLike):
                values[name] = Path(values[name])
            elif values[name] is not None:
                raise InputError(f"{name} must be a path; got {type(values[name]).__name__}")
        if self.directed and self.undirected:
            raise InputError(f"{option('directed', True)} and {option('undirected', True)} contradict each other")

    @property
    def mark(self) -> str | None:
        """The separator as a character, also where the user gave its name."""
        if self.separator is None:
            return None
        return MARKS.get(self.separator, self.separator)

    def mention(self, name: str) -> bool:
        """Whether the user has given a column a role."""
        return key(name) in map(key, (*self.target, *self.keep, *self.categorical, *self.log, *self.ignore))

    def to_remember(self) -> dict[str, Any]:
        """The hints that the user gave, which a model stores in order to read new data alike."""
        given = {name: getattr(self, name) for name in (*_OF_THE_DATA, *_OF_THE_FILE, "ignore")}
        return {name: value for name, value in given.items() if value != getattr(Hints, name)}

    def as_trained(self, reading: Mapping[str, Any], ending: str) -> "Hints":
        """These hints, completed by those that a model stored. Hints on the format need a file of the same `ending`."""
        names = (*_OF_THE_DATA, *_OF_THE_FILE) if reading.get("ending") == ending else _OF_THE_DATA
        told = self.to_remember().keys() | (("directed", "undirected") if self.directed or self.undirected else ())
        return replace(self, trained=reading, **{name: reading[name] for name in (reading.keys() & names) - told})


HINTS = tuple(each.name for each in fields(Hints) if each.name != "trained")
