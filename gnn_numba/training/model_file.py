"""A `Snapshot` as plain data: a header that JSON can hold, and arrays. Files and pickles both store that.

docs/files.md describes the format.
"""

from dataclasses import asdict, replace

import numpy as np

from gnn_numba import storage
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine.architecture import Architecture
from gnn_numba.options import Options
from gnn_numba.training.seen import Seen
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Head
from gnn_numba.training.units import Units

Arrays = dict[str, np.ndarray]
_SIZES = ("node_label_dim", "arc_label_dim", "outputs", "slots")


def to_plain(model: Snapshot) -> tuple[storage.Json, Arrays]:
    """The header and the arrays of a model."""
    arrays = dict(model.weights or {})
    header: storage.Json = {
        "version": storage.FORMAT_VERSION,
        "options": asdict(model.options),
        "sizes": None,
        "head": None,
        "encoding": None,
        "units": model.units and model.units.to_json(),
    }
    if model.architecture is not None:
        header["sizes"] = {name: getattr(model.architecture, name) for name in _SIZES}
    if model.head is not None:
        header["head"] = {name: value for name, value in vars(model.head).items() if name != "classes"}
        if model.head.classes is not None:
            arrays["classes"] = model.head.classes
    if model.encoding is not None:
        header["encoding"] = model.encoding.to_json()
    if model.seen is not None:
        arrays |= {"seen.keys": model.seen.keys, "seen.parts": model.seen.parts}
    return header, arrays


def from_plain(header: storage.Json, arrays: Arrays) -> Snapshot:
    """The model of a header and its arrays."""
    weights = dict(arrays)
    classes = weights.pop("classes", None)
    model = Snapshot(Options(**header["options"]))
    if "seen.keys" in weights:
        model = replace(model, seen=Seen(weights.pop("seen.keys"), weights.pop("seen.parts")))
    if header["sizes"] is not None:
        model = replace(model, architecture=Architecture(model.options, **header["sizes"]))
    if header["head"] is not None:
        head = Head(classes=classes, **header["head"])
        model = replace(model, head=replace(head, logged=tuple(head.logged)))
    if header["encoding"] is not None:
        model = replace(model, encoding=Encoding.from_json(header["encoding"]))
    if header["units"] is not None:
        model = replace(model, units=Units.from_json(header["units"]))
    return model.with_weights(weights) if weights else model


def save(model: Snapshot, path: storage.PathLike) -> None:
    """Write a model that has weights."""
    model.required_weights()
    storage.write(path, "model", *to_plain(model))


def load(path: storage.PathLike) -> Snapshot:
    """Read a model file."""
    with storage.reading(path, "model") as (header, arrays):
        model = from_plain(header, arrays)
        if model.weights is None:
            raise KeyError("weights")  # which `reading` reports as damage
        return model
