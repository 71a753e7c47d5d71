"""MAIN of Scarselli et al. (2009): epochs, validation, early stopping, and the best weights."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from gnn_numba.engine import epoch
from gnn_numba.engine.diagnosis import NON_FINITE_ADVICE, step_limit_message
from gnn_numba.engine.instructions import Meter
from gnn_numba.engine.protocols import Device
from gnn_numba.engine.stopping import Status
from gnn_numba.errors import ConvergenceWarning, choice, non_negative, warn, whole
from gnn_numba.kernels.jit import clock
from gnn_numba.training import history, repair
from gnn_numba.training.history import EpochRecord
from gnn_numba.training.optimizers import OPTIMIZERS, Optimizer, default_rate
from gnn_numba.training.problem import Bound


@dataclass(frozen=True)
class Settings:
    """The arguments of `GNN.fit` that steer training."""

    epochs: int = 500
    optimizer: str = "rprop"
    learning_rate: float | None = None
    weight_decay: float = 0.0
    patience: int | None = None
    validate_every: int = 1

    def __post_init__(self) -> None:
        clean = vars(self)  # frozen to others
        choice("optimizer", self.optimizer, OPTIMIZERS)
        clean["epochs"] = whole("epochs", self.epochs, 0)
        clean["validate_every"] = whole("validate_every", self.validate_every)
        clean["weight_decay"] = non_negative("weight_decay", self.weight_decay)
        if self.learning_rate is not None:
            clean["learning_rate"] = non_negative("learning_rate", self.learning_rate)
        if self.patience is not None:
            clean["patience"] = whole("patience", self.patience)


@dataclass
class Progress:
    """What a run remembers between epochs, besides its arrays."""

    best_score: float = math.inf  # the validation loss, or without validation the cost e + β p
    best_epoch: int = 0
    best_settled: bool = False
    stopped: bool = False
    non_finite: bool = False
    warned: bool = False


class Accountant(Meter, Protocol):
    """What `fit(costs=True)` needs of the instrumentation: a meter, and the device that it can read."""

    @property
    def device(self) -> Device: ...

    def take(self) -> tuple[dict[str, int], int]:
        """The flops of each instruction, and the bytes of all, since the last call."""


class Trainer:
    """Row k of the history describes the weights before update k."""

    def __init__(
        self,
        settings: Settings,
        training: Bound,
        validation: Bound | None = None,
        classes: bool = False,
        accountant: Accountant | None = None,
    ) -> None:
        """Both parts are bound to the same parameters."""
        self.settings, self.training, self.validation = settings, training, validation
        self.parameters = parameters = training.ops.parameters
        self.options, self.device, self.team = training.ops.options, parameters.device, parameters.team
        self.accountant, self.rows = accountant, {"training": sum(self.team.share(training.loss.rows))}
        if accountant is not None:
            parameters.meter = accountant
        self.usual_rate = default_rate(settings.optimizer, self.rows["training"])
        rate = self.usual_rate if settings.learning_rate is None else settings.learning_rate
        self.optimizer = Optimizer(settings.optimizer, rate, settings.weight_decay, parameters)
        self.best = self.device.array(self.device.host(parameters.weights))
        self.progress, self._columns = Progress(), list(history.ALWAYS)
        self.warm = training.ops.solver_for(self.options).warm and self.options.tol > 0
        self.history: list[EpochRecord] = []
        if validation is not None:
            self.rows["validation"] = sum(self.team.share(validation.loss.rows))
            self._columns += ["validation_loss", "validation_accuracy" if classes else "validation_rmse"]

    @property
    def done(self) -> bool:
        return self.progress.stopped or len(self.history) >= self.settings.epochs

    @property
    def columns(self) -> list[str]:
        costs = history.cost_columns(self.history)
        return self._columns + (costs or ["flops", "bytes"] * (self.accountant is not None))

    def table(self) -> pd.DataFrame:
        table = history.as_frame(self.history, self.columns)
        table.attrs["rows"] = dict(self.rows)  # by which the losses, which are sums, can be compared
        return table

    def _spent(self) -> Counter[str]:
        """What all ranks have executed since the last call, as columns of the history."""
        spent: Counter[str] = Counter()
        for flops, moved in self.team.share(self.accountant.take()) if self.accountant else ():
            spent.update(
                {"flops": sum(flops.values()), "bytes": moved} | {f"flops_{name}": flops[name] for name in flops}
            )
        return spent

    def step(self) -> EpochRecord:
        """One epoch, warm-started from the states of the one before."""
        (ops, loss), number, start = self.training, len(self.history) + 1, clock()
        due = number % self.settings.validate_every == 0 or number in (1, self.settings.epochs)
        scores = self._validate(self.validation, number) if self.validation and due else {}
        checking = self._spent()
        ahead = epoch.forward(ops)
        back = epoch.backward(ops, loss, warm=self.warm, guard=repair.guard_after(ahead, ops))
        if back.status != Status.CONVERGED:
            ops.z.restart()
        totals = self.parameters.collect()
        finite = totals.finite and Status.NON_FINITE not in (ahead.status, back.status)
        converged = finite and ahead.status == back.status == Status.CONVERGED
        if finite:
            if not converged and self.options.tol > 0 and not self.progress.warned:
                self.progress.warned = True
                message = step_limit_message("BACKWARD" if ahead.status == Status.CONVERGED else "FORWARD", ops)
                self._warn(f"In epoch {number}, {message}. Training goes on; see history.converged")
            if self.validation is None:
                self._consider(totals.loss + self.options.penalty_weight * totals.penalty, True, number)
            self.optimizer.update(number)
        else:
            self.progress.stopped = self.progress.non_finite = True
        costs = self._spent()
        if self.accountant and self.validation:
            costs.update(flops=checking["flops"], bytes=checking["bytes"], flops_validation=checking["flops"])
        record = EpochRecord(
            epoch=number,
            loss=totals.loss,
            penalty=totals.penalty,
            itf=ahead.steps,
            itb=back.steps,
            t_r=totals.t_r,
            converged=converged,
            seconds=clock() - start,
            costs={**costs},
            **scores,
        )
        self.history.append(record)
        return record

    def _validate(self, part: Bound, number: int) -> dict[str, float]:
        """Score a cold start, which is what `predict` will do with these weights."""
        (ops, loss), patience = part, self.settings.patience
        ops.x.restart()
        status = epoch.forward(ops).status
        ops.loss_gradient(loss)
        totals = self.parameters.collect()
        if status != Status.NON_FINITE:
            self._consider(totals.loss, status == Status.CONVERGED or self.options.tol == 0, number)
        if patience is not None and number - self.progress.best_epoch >= patience:
            self.progress.stopped = True
        if "validation_accuracy" in self._columns:
            return {"validation_loss": totals.loss, "validation_accuracy": totals.score / self.rows["validation"]}
        cells = self.rows["validation"] * ops.job.architecture.outputs
        return {"validation_loss": totals.loss, "validation_rmse": math.sqrt(totals.score / cells)}

    def _consider(self, score: float, settled: bool, number: int) -> None:
        if score < self.progress.best_score:
            self.progress.best_score, self.progress.best_epoch, self.progress.best_settled = score, number, settled
            self.device.copy(self.best, self.parameters.weights)

    def _warn(self, message: str) -> None:
        if self.team.rank == 0:
            warn(message, ConvergenceWarning)

    def _failure(self) -> str | None:
        """What went wrong with the run, if its latest weights are not to be trusted."""
        if self.progress.non_finite or not np.isfinite(self.device.host(self.parameters.weights)).all():
            return f"Training stopped in epoch {len(self.history)} on a non-finite value. {NON_FINITE_ADVICE}"
        rate, losses = self.optimizer.rate, [row.loss for row in self.history]
        costs = [row.loss + self.options.penalty_weight * row.penalty for row in self.history]
        if len(costs) < 5 or rate <= self.usual_rate:
            return None
        advice = f"Lower learning_rate: it is {rate:g}, and the default is {self.usual_rate:.2g}"
        if costs[-1] > max(costs[0], 2 * min(costs)):
            return f"Training diverged: the cost rose from {costs[0]:.4g} to {costs[-1]:.4g}. {advice}"
        if max(losses) > 5 * losses[0] and rate >= 30 * self.usual_rate:
            return f"Training was unstable: the loss went from {losses[0]:.4g} up to {max(losses):.4g}. {advice}"
        return None

    def weights(self) -> np.ndarray:
        """The weights to keep: the best, after validation or a failure, and otherwise the latest."""
        return self.device.host(self.best if self.validation or self._failure() else self.parameters.weights)

    def report(self) -> None:
        """Warn about a run that failed, or whose best weights do not settle."""
        progress = self.progress
        if failure := self._failure():
            self._warn(f"{failure}. The best weights so far, of epoch {max(progress.best_epoch, 1)}, are kept")
        elif progress.best_epoch and not progress.best_settled and not progress.warned:
            self._warn(
                "With the best weights, a cold start reaches the step limit on the validation graph: raise max_iter"
            )
