"""What the user says about the data. Each field is an argument of `read`, which describes it, and a flag."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from gnn_numba.errors import InputError, choice, whole

Names = str | Sequence[str]


@dataclass(frozen=True)
class Hints:
    undirected: bool = False
    target: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    decimal: str | None = None
    header: bool | None = None
    split_index: int | None = None

    def __post_init__(self) -> None:
        clean = vars(self)  # frozen to others
        choice("decimal", self.decimal, (None, ".", ","))
        for name in (each.name for each in fields(self) if each.default == ()):
            given = clean[name]
            if not (isinstance(given, str | int) or hasattr(given, "__iter__")):
                raise InputError(f"{name} must be a name or a list of names; got {given!r}")
            clean[name] = tuple(map(str, [given] if isinstance(given, str | int) else given))
        if self.split_index is not None:
            clean["split_index"] = whole("split_index", self.split_index, 0)


HINTS = tuple(each.name for each in fields(Hints))
