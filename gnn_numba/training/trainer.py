"""MAIN of Scarselli et al. (2009): epochs and their history, validation, early stopping and the best weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_numba.engine import epoch
from gnn_numba.engine.cold_start import Drift, audit, cold_forward, forward_as_in_predict, penalty_gradient_at_zero
from gnn_numba.engine.diagnosis import non_finite_advice, step_limit_message
from gnn_numba.engine.stopping import LoopResult, Status
from gnn_numba.errors import ConvergenceWarning, InputError, choice, non_negative, option, warn, whole
from gnn_numba.kernels.progress import clock
from gnn_numba.training.loaders import Batch, Loader
from gnn_numba.training.optimizers import OPTIMIZERS, Optimizer, default_rate
from gnn_numba.training.targets import ClassWeight

if TYPE_CHECKING:
    from gnn_numba.instrumentation.metering import Accountant

Record = dict[str, float]
"""The figures that were measured in one epoch, by their column."""
ALWAYS = {
    "epoch": int,
    "loss": float,
    "penalty": float,
    "itf": int,
    "itb": int,
    "t_r": int,
    "converged": bool,
    "seconds": float,
}
"""The columns of every history, with their types. Validation adds its scores, and `costs=True` its counts."""


class History(list[Record]):
    """The records of the epochs so far. The costs of an instruction become a column when it first runs."""

    def __init__(self, more_columns: list[str]) -> None:
        self.columns = [*ALWAYS, *more_columns]

    def append(self, record: Record) -> None:
        super().append(record)
        self.columns += [name for name in record if name not in self.columns]

    def row(self, record: Record) -> list[float]:
        """An epoch's figure in each column: NaN if it was not measured, and 0 for work that a counted epoch lacked."""
        no_cost = 0 if "flops" in record else math.nan
        return [record.get(name, math.nan if name.startswith("validation") else no_cost) for name in self.columns]

    def table(self) -> pd.DataFrame:
        """The table that `fit` returns."""
        table = pd.DataFrame(map(self.row, self), columns=self.columns, dtype=None if self else float)
        return table.astype(ALWAYS)

    def matrix(self) -> np.ndarray:
        """The history as one array of floats with a row for each epoch, as a checkpoint stores it."""
        return np.array(list(map(self.row, self)), float)

    def restore(self, matrix: np.ndarray, columns: list[str]) -> None:
        """Add the epochs of a `matrix` that has these columns."""
        types = {name: ALWAYS.get(name, float if name.startswith("validation") else int) for name in columns}
        for values in matrix.tolist():
            figures = zip(columns, values, strict=True)
            self.append({name: types[name](x) for name, x in figures if name in ALWAYS or not math.isnan(x)})


_SHORT_RUN = 5  # epochs. Fewer are single steps, which the user watches
_AUDIT_EVERY = 20  # epochs between comparisons of the warm states with a cold start
_JUMP = 1.1  # a validation loss this many times the last is a reason for one more


@dataclass(frozen=True)
class Settings:
    """How to learn. `GNN.fit` describes each setting."""

    epochs: int = 500
    optimizer: str | None = None
    """By default Rprop, or Adam where dropout or batches make the gradient noisy."""
    learning_rate: float | None = None
    weight_decay: float = 0.0
    patience: int | None = None
    validate_every: int = 1
    batch_size: int | None = None
    class_weight: ClassWeight = None
    min_improvement: float = 0.0
    decay_after: int = 0

    def __post_init__(self) -> None:
        clean = vars(self)  # the way to normalise the fields of a frozen dataclass
        if self.optimizer is not None:
            choice("optimizer", self.optimizer, OPTIMIZERS)
        for name in ("epochs", "decay_after"):
            clean[name] = whole(name, clean[name], 0)
        clean["validate_every"] = whole("validate_every", self.validate_every)
        clean["weight_decay"] = non_negative("weight_decay", self.weight_decay)
        clean["min_improvement"] = non_negative("min_improvement", self.min_improvement)
        if self.min_improvement >= 1:
            raise InputError(
                f"{option('min_improvement')} is a share of the loss, and must be below 1; got {self.min_improvement!r}"
            )
        if self.learning_rate is not None:
            clean["learning_rate"] = non_negative("learning_rate", self.learning_rate)
        for name in ("patience", "batch_size"):
            clean[name] = None if clean[name] is None else whole(name, clean[name])


class Rules(NamedTuple):
    """What a run does that no argument chooses. A checkpoint keeps them, so that its run ends as it began.

    A new run has the defaults. Only a run that is resumed from an old checkpoint has others.
    """

    scores_last_weights: bool = True
    """Whether the weights after the last update are validated too."""
    takes_own_split: bool = True
    """Whether a `Dataset` that is given without `train` is trained on by its own split."""
    keeps_copies_together: bool = True
    """Whether the split of the command `train` keeps copies of a graph in one part."""
    keeps_indicators: bool = True
    """Whether that command leaves columns of 0 and 1 as they are."""
    reads_graph_size: bool = True
    """Whether that command gives a graph's size to its nodes, where the targets are on graphs."""
    hashes_classes_one_hot: bool = False
    """The form of the data's hash."""
    defaults: Mapping[str, Any] = {}
    """What options that are left at their defaults stand for."""
    choices: Mapping[str, Any] = {}
    """What the command `train` chose, if its rule would now choose otherwise."""


@dataclass
class Progress:
    """What a run remembers between epochs, besides its arrays. Checkpoints store these fields by name."""

    best_score: float = math.inf
    """The lowest validation loss or, without validation, the lowest cost e + β p."""
    best_epoch: int = 0
    best_settled: bool = False
    """Whether FORWARD converged when that score was taken."""
    stopped: bool = False
    non_finite: bool = False
    warned: bool = False
    """Whether the user has been told of a loop that reached its step limit."""
    drive: float = 0.0
    """max|b| of the equation that z solves, if the next epoch may start from that z."""
    starts_cold: bool = False
    """Whether each epoch finds its states as `predict` does, since warm ones have turned out to differ."""
    penalises_zero: bool = False
    """Whether the penalty also acts at x = 0, since F has turned out to have a second fixed point."""
    verified_epoch: int = 0
    """The latest epoch in which a cold start is known to have reached the fixed point of that epoch's loss."""


class _BatchResult(NamedTuple):
    """How FORWARD and BACKWARD went on one batch."""

    loss: float
    penalty: float
    t_r: int
    itf: int
    itb: int
    converged: bool
    finite: bool
    settled: bool
    """Whether FORWARD converged, or took its fixed steps."""


class Trainer:
    """Runs one epoch at each `step`.

    Row k of the history describes the weights before update k or, with batches, those that epoch k went through.
    """

    def __init__(
        self,
        settings: Settings,
        training: Loader,
        validation: Loader | None = None,
        *,
        accountant: "Accountant | None" = None,
    ) -> None:
        self.training, self.validation = training, validation
        self.parameters = parameters = training.parameters
        self.comm = parameters.comm
        self.options = parameters.architecture.options
        self.device = parameters.device
        self.accountant = accountant
        if accountant is not None:
            parameters.meter = accountant

        is_noisy = self.options.dropout > 0 or self.training.steps > 1
        name = settings.optimizer or ("adam" if is_noisy else "rprop")
        self.settings = replace(settings, optimizer=name)
        self._usual_rate = default_rate(name, self.training.rows / self.training.steps)
        rate = self._usual_rate if settings.learning_rate is None else settings.learning_rate
        self.optimizer = Optimizer(name, rate, settings.weight_decay, parameters)

        self.best = self.device.array(self.device.host(parameters.weights))
        """The best weights so far."""
        self.verified = self.device.array(self.device.host(parameters.weights))
        """Those of the `verified_epoch`."""
        self.progress = Progress(starts_cold=self.training.audited and not self.options.tol)
        scores = [f"validation_{name}" for name in ("loss", validation.score) if name] if validation else []
        self.history = History([*scores, "flops", "bytes"] if accountant else scores)
        self._last_weights_fail = False

    @property
    def done(self) -> bool:
        return self.progress.stopped or len(self.history) >= self.settings.epochs

    def step(self) -> Record:
        """One epoch: validation if it is due, and then FORWARD, BACKWARD and an update for each batch."""
        start = clock()
        number = len(self.history) + 1
        scores = self._validate_if_due(number)
        if self._is_audit_due(number, scores) and self._audit(number):
            scores = self._validate_if_due(number)
        if scores and self._has_stalled(number):
            self.progress.stopped = True

        results: list[_BatchResult] = []
        loss = penalty = 0.0
        for batch in self.training.batches(number):
            result = self._forward_and_backward(batch, number)
            results.append(result)
            loss += result.loss
            penalty += result.penalty
            if not result.finite:
                self.progress.stopped = self.progress.non_finite = True
                break
            if len(results) == self.training.steps:
                settled = all(each.settled for each in results)
                is_cold = number == 1 or self.progress.starts_cold or not self.training.audited
                if settled and is_cold and self.options.seeks_fixed_point:
                    self._verify(number)
                if self.validation is None:
                    self._keep_if_best(loss + self.options.penalty_weight * penalty, settled, number)
            share_of_decay = batch.share if number > self.settings.decay_after else 0.0
            self.optimizer.update((number - 1) * self.training.steps + len(results), share_of_decay)
            del batch  # before the next takes memory

        self._book_costs("training")
        record = {
            "epoch": number,
            "loss": loss,
            "penalty": penalty,
            "itf": max(each.itf for each in results),
            "itb": max(each.itb for each in results),
            "t_r": sum(each.t_r for each in results),
            "converged": all(each.converged for each in results),
            "seconds": clock() - start,
        }
        self.history.append(record | scores | (self.accountant.take_epoch() if self.accountant else {}))
        return self.history[-1]

    def _book_costs(self, purpose: str) -> None:
        if self.accountant is not None:
            self.accountant.book(purpose, self.comm)

    def _forward_and_backward(self, batch: Batch, number: int) -> _BatchResult:
        """Leave the batch's gradient in the parameters."""
        at_zero = penalty_gradient_at_zero(batch.model) if self.progress.penalises_zero else None
        forward = (forward_as_in_predict if self.progress.starts_cold else epoch.forward)(batch.model)
        backward = epoch.backward(batch.model, batch.loss, last_b_size=self.progress.drive, repair_after=forward)
        totals = self.parameters.collect()
        if at_zero is not None:
            self.parameters.add_to_gradient(at_zero)

        z_is_kept = self.training.warm and backward.status == Status.CONVERGED
        self.progress.drive = backward.b_size if z_is_kept else 0.0
        finite = totals.finite and Status.NON_FINITE not in (forward.status, backward.status)
        converged = finite and forward.status.is_success and backward.status.is_success
        if finite and not converged and self.options.tol > 0 and not self.progress.warned:
            self.progress.warned = True
            failed = (batch.model.z, backward) if forward.status.is_success else (batch.model.x, forward)
            message = step_limit_message(batch.model, *failed)
            self._warn(f"In epoch {number}, {message}. Training goes on; see converged")
        figures = totals.loss, totals.penalty, totals.t_r, forward.steps, backward.steps
        return _BatchResult(*figures, converged, finite, self._has_settled(forward))

    def _has_settled(self, forward: LoopResult) -> bool:
        return forward.status == Status.CONVERGED or self.options.tol == 0

    # Warm states

    def _is_audit_due(self, number: int, scores: dict[str, float]) -> bool:
        if number == 1 or not (self.training.audited and self.options.tol):
            return False
        is_last = number == self.settings.epochs >= _SHORT_RUN
        if not self.progress.starts_cold and (number % _AUDIT_EVERY == 0 or is_last):
            return True
        earlier = (row.get("validation_loss", math.nan) for row in reversed(self.history))
        last = next(filter(math.isfinite, earlier), math.inf) if scores else math.inf
        return not scores.get("validation_loss", 0) <= last + (_JUMP - 1) * abs(last)

    def _audit(self, number: int) -> bool:
        """Once the warm states differ from a cold start, let all epochs start cold. Returns whether weights changed.

        Weights under which a cold start misses the trained fixed point give way to the last that were verified, and
        the optimiser goes on in small steps. The penalty then also acts at x = 0, to remove the second fixed point.
        """
        model, progress = self.training.kept, self.progress
        assert model is not None
        drift, cold = audit(model)
        self._book_costs("audit")
        if drift is Drift.NONE:
            if self._has_settled(cold):
                self._verify(number)
            return False
        progress.starts_cold = True
        if drift is Drift.LOST and model.is_penalised and self.options.penalty_weight and progress.verified_epoch:
            progress.penalises_zero = True
            self.device.copy(self.parameters.weights, self.verified)
            self.optimizer.forget()
            return True
        return False

    def _verify(self, number: int) -> None:
        self.progress.verified_epoch = number
        self.device.copy(self.verified, self.parameters.weights)

    # Validation, and the best weights

    def _validate_if_due(self, number: int) -> dict[str, float]:
        if not self.validation or (number % self.settings.validate_every and number not in (1, self.settings.epochs)):
            return {}
        scores = self._validate(self.validation, number)
        self._book_costs("validation")
        return scores

    def _validate(self, loader: Loader, number: int) -> dict[str, float]:
        """Score a cold start, which is what `predict` will do with these weights. Without a fixed point, none."""
        loops = []
        for model, loss, _ in loader.batches(number):
            loops.append(cold_forward(model))
            model.G.loss_gradient(loss)
        totals = self.parameters.collect()
        settled = all(map(self._has_settled, loops))
        if all(loop.status != Status.NON_FINITE for loop in loops):
            self._keep_if_best(totals.loss, settled, number)
        if self.options.seeks_fixed_point and not settled:
            return {"validation_loss": math.nan}
        scores = {"validation_loss": totals.loss}
        if loader.score == "accuracy":
            scores["validation_accuracy"] = totals.score / loader.rows
        elif loader.score == "rmse":
            scores["validation_rmse"] = math.sqrt(totals.score / loader.cells)
        return scores

    def _has_stalled(self, number: int) -> bool:
        """Whether the last `patience` epochs have lowered the best validation loss by too little, or not at all."""
        patience, share = self.settings.patience, self.settings.min_improvement
        if patience is None:
            return False
        if number - self.progress.best_epoch >= patience:
            return True
        if not share:
            return False
        earlier = (row.get("validation_loss", math.nan) for row in self.history[: max(number - patience, 0)])
        best_then = min(filter(math.isfinite, earlier), default=math.inf)
        return best_then - self.progress.best_score < share * abs(best_then) < math.inf

    def score_last_weights(self) -> None:
        """Let the weights after the last update compete for the best. They have no row in the history."""
        if self.validation is not None and self.history and not self.progress.non_finite:
            self._validate(self.validation, len(self.history) + 1)

    def _keep_if_best(self, score: float, settled: bool, number: int) -> None:
        """Weights that `predict` can run beat any that it would refuse."""
        progress = self.progress
        is_better = score < progress.best_score
        if self.options.seeks_fixed_point and settled != progress.best_settled:
            is_better = settled and math.isfinite(score)
        if is_better:
            progress.best_score = score
            progress.best_epoch = number
            progress.best_settled = settled
            self.device.copy(self.best, self.parameters.weights)

    def weights(self) -> np.ndarray:
        """The weights to keep: the best, after validation or a failure, and otherwise the latest that are sound."""
        if self.validation or self._failure():
            return self.device.host(self.best)
        falls_back = self._last_weights_fail and self.progress.verified_epoch
        return self.device.host(self.verified if falls_back else self.parameters.weights)

    def check_last_weights(self) -> None:
        """Without validation, keep the last weights only if a cold start finds the fixed point that was trained.

        No epoch has seen them, as they follow the last update.
        """
        must_check = self.options.seeks_fixed_point and self.validation is None and len(self.history) >= _SHORT_RUN
        if self._failure() or not must_check:
            return
        self.parameters.meter = None
        for model, _, _ in self.training.batches(len(self.history)):
            drift, cold = audit(model) if self.training.audited else (Drift.NONE, forward_as_in_predict(model))
            self._last_weights_fail |= drift is Drift.LOST or not cold.status.is_success

    # What went wrong

    def _failure(self) -> str | None:
        """Why the latest weights are not to be trusted, if they are not."""
        if self.progress.non_finite or not np.isfinite(self.device.host(self.parameters.weights)).all():
            return f"Training stopped in epoch {len(self.history)} on a non-finite value. {non_finite_advice()}"
        rate = self.optimizer.rate
        if len(self.history) < _SHORT_RUN or rate <= self._usual_rate:
            return None
        losses = [row["loss"] for row in self.history]
        costs = [row["loss"] + self.options.penalty_weight * row["penalty"] for row in self.history]
        advice = f"Lower {option('learning_rate')}: it is {rate:g}, and the default is {self._usual_rate:.2g}"
        if costs[-1] > max(costs[0], min(costs) + abs(min(costs))):
            return f"Training diverged: the cost rose from {costs[0]:.4g} to {costs[-1]:.4g}. {advice}"
        if max(losses) > losses[0] + 4 * abs(losses[0]) and rate >= 30 * self._usual_rate:
            return f"Training was unstable: the loss went from {losses[0]:.4g} up to {max(losses):.4g}. {advice}"
        return None

    def report(self) -> None:
        """Warn about a run that failed, or whose best weights do not settle."""
        progress = self.progress
        epochs_lost = len(self.history) - progress.verified_epoch
        if failure := self._failure():
            self._warn(f"{failure}. The best weights so far, of epoch {max(progress.best_epoch, 1)}, are kept")
        elif self._last_weights_fail and not progress.verified_epoch:
            self._warn("A cold start found no fixed point in any epoch, or after the last: see model.diagnose(graph)")
        elif self._last_weights_fail and epochs_lost > (_AUDIT_EVERY if progress.warned else 0):
            self._warn(
                "After the last epoch, a cold start no longer finds the fixed point that was trained. The weights of "
                f"epoch {progress.verified_epoch} are kept, the last for which it did"
            )
        elif self.validation and progress.best_epoch and not progress.best_settled and not progress.warned:
            self._warn(
                "With the best weights, a cold start reaches the step limit on the validation graph: see "
                "model.diagnose(graph)"
            )

    def _warn(self, message: str) -> None:
        if self.comm.rank == 0:
            warn(message, ConvergenceWarning)
