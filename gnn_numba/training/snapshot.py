"""All that a model is, as one immutable value. A `GNN` holds one, and training makes the next."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from gnn_numba.data.encoding import Encoding
from gnn_numba.engine import schedules
from gnn_numba.engine.architecture import Architecture, Weights, checked_weights
from gnn_numba.engine.kinds import KINDS
from gnn_numba.errors import InputError
from gnn_numba.options import Options
from gnn_numba.spelling import option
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
