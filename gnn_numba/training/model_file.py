"""A `Snapshot` on disk. docs/files.md describes the format."""

from dataclasses import asdict, replace

from gnn_numba.data import storage
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine.architecture import Architecture
from gnn_numba.options import Options
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Head

_SIZES = ("node_label_dim", "arc_label_dim", "outputs", "slots")


def save(model: Snapshot, path: storage.PathLike) -> None:
    arrays, sizes, head = dict(model.required_weights()), model.architecture, model.head
    if head is not None and head.classes is not None:
        arrays["classes"] = head.classes
    header = {
        "options": asdict(model.options),
        "sizes": sizes and {name: getattr(sizes, name) for name in _SIZES},
        "head": head and {"outputs": head.outputs, "flat": head.flat, "loss": head.loss, "logged": head.logged},
        "encoding": model.encoding and model.encoding.to_json(),
    }
    storage.write(path, "model", header, arrays)


def _from_version_1(header: storage.Json) -> None:
    """Version 1 knew two losses and one solver."""
    options, head = header["options"], header["head"]
    options["solver"] = "plain"
    if head is not None:
        head["loss"] = "cross_entropy" if head.pop("softmax") else "squared"


def load(path: storage.PathLike) -> Snapshot:
    with storage.reading(path, "model") as (header, arrays):
        if header["version"] == 1:
            _from_version_1(header)
        options, classes = Options(**header["options"]), arrays.pop("classes", None)
        head = header["head"] and Head(classes=classes, **header["head"])
        head = head and replace(head, logged=tuple(head.logged))
        if header["version"] == 1 and head:  # it could hold a task or a loss that the weights overruled
            options = replace(options, task=options.task and head.task, loss=options.loss and head.loss)
        sizes = header["sizes"] and Architecture(options, **header["sizes"])
        encoding = header["encoding"] and Encoding.from_json(header["encoding"])
        return Snapshot(options, None, sizes, head, encoding).with_weights(arrays)
