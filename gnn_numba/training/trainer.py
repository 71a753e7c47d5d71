"""MAIN of Scarselli et al. (2009): epochs, validation, early stopping, and the best weights."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from gnn_numba.engine import epoch
from gnn_numba.engine.contraction import Contraction, contraction_of
from gnn_numba.engine.diagnosis import non_finite_advice, step_limit_message
from gnn_numba.engine.stopping import Status
from gnn_numba.errors import ConvergenceWarning, warn
from gnn_numba.kernels.jit import clock
from gnn_numba.spelling import option
from gnn_numba.training import history
from gnn_numba.training.arguments import Accountant, Settings
from gnn_numba.training.history import EpochRecord
from gnn_numba.training.loaders import Batch, Loader, Loaders
from gnn_numba.training.optimizers import Optimizer, default_rate

_LONG_RUN = 20  # epochs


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


class _BatchResult(NamedTuple):
    """How FORWARD and BACKWARD went on one batch."""

    loss: float
    penalty: float
    t_r: int
    itf: int
    itb: int
    converged: bool
    finite: bool


class Trainer:
    """Runs one epoch at each `step`.

    Row k of the history describes the weights before update k or, with batches, those that epoch k went through.
    """

    COST_TOTALS: ClassVar[tuple[str, ...]] = ("flops", "bytes")
    """The columns of cost that include the epoch's validation."""

    def __init__(self, settings: Settings, loaders: Loaders, accountant: Accountant | None = None) -> None:
        self.training, self.validation, self._score = loaders
        self.parameters = parameters = self.training.parameters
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
        self.progress = Progress()
        self.history: list[EpochRecord] = []
        self._cost_columns: dict[str, None] = {}  # a set that keeps its order

    @property
    def done(self) -> bool:
        return self.progress.stopped or len(self.history) >= self.settings.epochs

    def step(self) -> EpochRecord:
        """One epoch: validation if it is due, and then FORWARD, BACKWARD and an update for each batch."""
        start = clock()
        number = len(self.history) + 1
        scores = {}
        if self.validation and (number % self.settings.validate_every == 0 or number in (1, self.settings.epochs)):
            scores = self._validate(self.validation, number)
        validation_costs = self._take_costs()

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
            if self.validation is None and len(results) == self.training.steps:
                self._keep_if_best(loss + self.options.penalty_weight * penalty, True, number)
            self.optimizer.update((number - 1) * self.training.steps + len(results), batch.share)
            del batch  # before the next takes memory

        costs = self._costs_of_epoch(validation_costs)
        record = EpochRecord(
            epoch=number,
            loss=loss,
            penalty=penalty,
            itf=max(each.itf for each in results),
            itb=max(each.itb for each in results),
            t_r=sum(each.t_r for each in results),
            converged=all(each.converged for each in results),
            seconds=clock() - start,
            costs=costs,
            **scores,
        )
        self.add_record(record)
        return record

    def _forward_and_backward(self, batch: Batch, number: int) -> _BatchResult:
        """Leave the batch's gradient in the parameters."""
        forward = epoch.forward(batch.model)
        backward = epoch.backward(batch.model, batch.loss, last_b_size=self.progress.drive, repair_after=forward)
        totals = self.parameters.collect()

        z_is_kept = self.training.warm and backward.status == Status.CONVERGED
        self.progress.drive = backward.b_size if z_is_kept else 0.0
        finite = totals.finite and Status.NON_FINITE not in (forward.status, backward.status)
        converged = finite and forward.status.is_success and backward.status.is_success
        if finite and not converged and self.options.tol > 0 and not self.progress.warned:
            self.progress.warned = True
            message = step_limit_message("BACKWARD" if forward.status == Status.CONVERGED else "FORWARD", batch.model)
            self._warn(f"In epoch {number}, {message}. Training goes on; see history.converged")
        return _BatchResult(totals.loss, totals.penalty, totals.t_r, forward.steps, backward.steps, converged, finite)

    # Validation, and the best weights

    def _validate(self, loader: Loader, number: int) -> dict[str, float]:
        """Score a cold start, which is what `predict` will do with these weights."""
        statuses = set()
        for model, loss, _ in loader.batches(number):
            model.x.restart()
            statuses.add(epoch.forward(model).status)
            model.G.loss_gradient(loss)
        totals = self.parameters.collect()
        if Status.NON_FINITE not in statuses:
            self._keep_if_best(totals.loss, statuses == {Status.CONVERGED} or self.options.tol == 0, number)
        if self._has_stalled(number):
            self.progress.stopped = True
        scores = {"validation_loss": totals.loss}
        if self._score == "accuracy":
            scores["validation_accuracy"] = totals.score / loader.rows
        elif self._score == "rmse":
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
        earlier = (row.validation_loss for row in self.history[: max(number - patience, 0)])
        best_then = min(filter(math.isfinite, earlier), default=math.inf)
        return best_then - self.progress.best_score < share * abs(best_then) < math.inf

    def score_last_weights(self) -> None:
        """Let the weights after the last update compete for the best. They have no row in the history."""
        if self.validation is not None and self.history and not self.progress.non_finite:
            self._validate(self.validation, len(self.history) + 1)

    def _keep_if_best(self, score: float, settled: bool, number: int) -> None:
        progress = self.progress
        if score < progress.best_score:
            progress.best_score = score
            progress.best_epoch = number
            progress.best_settled = settled
            self.device.copy(self.best, self.parameters.weights)

    def weights(self) -> np.ndarray:
        """The weights to keep: the best, after validation or a failure, and otherwise the latest."""
        return self.device.host(self.best if self.validation or self._failure() else self.parameters.weights)

    def contraction(self) -> Contraction | None:
        """How the weights to keep converge on the first batch. It ends the run, and a short run is spared its cost."""
        if len(self.history) < _LONG_RUN or not self.options.tol or self._failure():
            return None
        self.parameters.meter = None
        self.device.upload(self.parameters.weights, self.weights())
        return contraction_of(next(self.training.batches(1)).model)

    # The history

    def add_record(self, record: EpochRecord) -> None:
        """Append an epoch to the history."""
        self.history.append(record)
        self._cost_columns |= dict.fromkeys(record.costs)

    @property
    def columns(self) -> list[str]:
        """The columns that this run's history has."""
        columns = list(history.ALWAYS)
        if self.validation is not None:
            columns.append("validation_loss")
        if self._score is not None:
            columns.append(f"validation_{self._score}")
        if self.accountant is not None and not self._cost_columns:
            return [*columns, "flops", "bytes"]
        return [*columns, *self._cost_columns]

    def table(self) -> pd.DataFrame:
        """The history. Its losses are sums, so `attrs["rows"]` gives the number of rows in each."""
        table = history.as_frame(self.history, self.columns)
        table.attrs["rows"] = {"training": self.training.rows}
        if self.validation is not None:
            table.attrs["rows"]["validation"] = self.validation.rows
        return table

    def _take_costs(self) -> Counter[str]:
        """What the accountant has counted since the last call, as columns of the history."""
        if self.accountant is None:
            return Counter()
        flops, bytes_moved = self.accountant.take()
        by_instruction = {f"flops_{name}": count for name, count in flops.items()}
        return Counter({"flops": sum(flops.values()), "bytes": bytes_moved} | by_instruction)

    def _costs_of_epoch(self, of_validation: Counter[str]) -> dict[str, float]:
        costs = self._take_costs()
        if self.accountant and self.validation:
            costs.update({name: of_validation[name] for name in self.COST_TOTALS if name in costs})
            costs.update(flops_validation=of_validation["flops"])
        return dict(costs)

    # What went wrong

    def _failure(self) -> str | None:
        """Why the latest weights are not to be trusted, if they are not."""
        if self.progress.non_finite or not np.isfinite(self.device.host(self.parameters.weights)).all():
            return f"Training stopped in epoch {len(self.history)} on a non-finite value. {non_finite_advice()}"
        rate = self.optimizer.rate
        if len(self.history) < 5 or rate <= self._usual_rate:
            return None
        losses = [row.loss for row in self.history]
        costs = [row.loss + self.options.penalty_weight * row.penalty for row in self.history]
        advice = f"Lower {option('learning_rate')}: it is {rate:g}, and the default is {self._usual_rate:.2g}"
        if costs[-1] > max(costs[0], min(costs) + abs(min(costs))):
            return f"Training diverged: the cost rose from {costs[0]:.4g} to {costs[-1]:.4g}. {advice}"
        if max(losses) > losses[0] + 4 * abs(losses[0]) and rate >= 30 * self._usual_rate:
            return f"Training was unstable: the loss went from {losses[0]:.4g} up to {max(losses):.4g}. {advice}"
        return None

    def report(self) -> None:
        """Warn about a run that failed, or whose best weights do not settle."""
        progress = self.progress
        if failure := self._failure():
            self._warn(f"{failure}. The best weights so far, of epoch {max(progress.best_epoch, 1)}, are kept")
        elif progress.best_epoch and not progress.best_settled and not progress.warned:
            self._warn(
                "With the best weights, a cold start reaches the step limit on the validation graph: raise "
                f"{option('max_iter')}"
            )

    def _warn(self, message: str) -> None:
        warn(message, ConvergenceWarning)
