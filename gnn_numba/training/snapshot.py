"""All that a model is, as one immutable value. A `GNN` holds one, and training makes the next.

Files and pickles both store it as plain data: a header that JSON can hold, and arrays. See docs/files.md.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba import storage
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine import schedules
from gnn_numba.engine.architecture import KINDS, Architecture, Weights, checked_weights
from gnn_numba.errors import InputError, option
from gnn_numba.options import Options
from gnn_numba.training.seen import Seen
from gnn_numba.training.targets import Head, loss_for
from gnn_numba.training.units import Units


def _check_unrolled(options: Options) -> None:
    unrolled = option("backward", "unrolled")
    if options.backward_steps is not None:
        raise InputError(
            f"{option('backward_steps')} truncates the implicit gradient, but {unrolled} goes back through every step: "
            f"for fewer steps, lower {option('max_iter')}"
        )
    if options.solver not in ("auto", "plain"):
        raise InputError(
            f"{unrolled} goes back through the paper's steps, and {option('solver', options.solver)} takes others: use "
            f"{option('solver', 'plain')}"
        )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model at one moment. Each part but the options is None until data or `set_weights` decides it.

    Making one refuses options that do not go together.
    """

    options: Options
    weights: Weights | None = None
    architecture: Architecture | None = None
    head: Head | None = None
    encoding: Encoding | None = None
    units: Units | None = None
    """The shifts and scales of labels and targets in training, if the model's first data was far from unit size."""
    seen: Seen | None = None
    """The rows of a `Dataset` that it has been trained on."""

    def __post_init__(self) -> None:
        options = self.options
        KINDS[options.kind].check(options)
        schedules.candidates(options)
        if options.is_unrolled:
            _check_unrolled(options)
        if self.head is not None:
            if options.task not in (None, self.head.task):
                raise InputError(
                    f"these weights were trained for {self.head.task}: for {option('task', options.task)}, train a "
                    "new model"
                )
            loss_for(options, self.head.task)
        elif options.task is not None:
            loss_for(options, options.task)
        if self.weights is not None and options.outputs not in (None, self.outputs):
            raise InputError(
                f"these weights give {self.outputs} outputs: for {option('outputs', options.outputs)}, train anew"
            )

    @property
    def outputs(self) -> int | None:
        """The number of outputs, if it is settled."""
        if self.weights is None:
            return self.options.outputs
        return len(self.weights[f"output.b{len(self.options.output_hidden)}"])

    def required_weights(self) -> Weights:
        """The weights, which the model must have by now."""
        if self.weights is None:
            raise InputError("the model has no weights yet: call fit, gradient, vjp or set_weights first")
        return self.weights

    def with_weights(self, given: Mapping[str, ArrayLike]) -> "Snapshot":
        """The same model with some weights replaced."""
        weights = checked_weights(self.options, given, self.weights)
        if self.architecture is not None:
            self.architecture.check(weights)
        return replace(self, weights=weights)

    def with_options(self, changes: Mapping[str, object]) -> "Snapshot":
        """The same weights under other options. A change that they cannot serve is refused."""
        options = self.options.changed(changes)
        before = self.architecture
        if self.weights is not None and options.kind != self.options.kind:
            raise InputError(
                f"these weights are for {option('kind', self.options.kind)}; train a new model for another kind"
            )
        if before and before.slots and options.max_neighbours not in (None, before.slots):
            raise InputError(
                f"these weights are for {option('max_neighbours', before.slots)}; train a new model for more"
            )
        architecture = None if before is None else replace(before, options=options)
        bare = replace(self, options=options, weights=None, architecture=architecture)
        return bare if self.weights is None else bare.with_weights(self.weights)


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


def save_model(model: Snapshot, path: storage.PathLike) -> None:
    """Write a model that has weights."""
    model.required_weights()
    storage.write(path, "model", *to_plain(model))


def load_model(path: storage.PathLike) -> Snapshot:
    """Read a model file."""
    with storage.reading(path, "model") as (header, arrays):
        model = from_plain(header, arrays)
        if model.weights is None:
            raise KeyError("weights")  # which `reading` reports as damage
        return model
