"""MAIN of Scarselli et al. (2009): epochs, validation, early stopping, and the best weights."""

import math
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnn_numba import epoch
from gnn_numba.diagnosis import NON_FINITE_ADVICE, step_limit_message
from gnn_numba.epoch import Status
from gnn_numba.errors import ConvergenceWarning, choice, non_negative, whole
from gnn_numba.kernels.layout import HITS, LOSS, OFFENDERS, PENALTY, TOTALS
from gnn_numba.optimizers import OPTIMIZERS, Optimizer, default_rate
from gnn_numba.team import ALONE, Team

COLUMNS = {
    "epoch": int,
    "loss": float,
    "penalty": float,
    "itf": int,
    "itb": int,
    "t_r": int,
    "converged": bool,
    "seconds": float,
}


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


class Trainer:
    """Row k of the history describes the weights before update k."""

    def __init__(
        self, ops: Any, settings: Settings, checker: Any = None, classes: bool = False, team: Team = ALONE
    ) -> None:
        """`checker` is a forward-only schedule over the validation rows, on the same weights as `ops`."""
        self.ops, self.settings, self.checker, self.classes, self.team = ops, settings, checker, classes, team
        self.usual_rate = default_rate(settings.optimizer, sum(team.share(ops.supervised)))
        rate = self.usual_rate if settings.learning_rate is None else settings.learning_rate
        self.optimizer = Optimizer(settings.optimizer, rate, settings.weight_decay, ops)
        self.best = ops.device.array(ops.device.host(ops.work.weights))
        self.progress, self.columns = Progress(), dict(COLUMNS)
        self.history: list[list[float]] = []
        if checker is not None:
            self.checked = sum(team.share(checker.supervised))
            self.columns |= {"validation_loss": float, "validation_accuracy" if classes else "validation_rmse": float}

    @property
    def done(self) -> bool:
        return self.progress.stopped or len(self.history) >= self.settings.epochs

    def step(self) -> None:
        """One epoch, warm-started from the states of the one before."""
        ops, number, start = self.ops, len(self.history) + 1, time.perf_counter()
        ahead = epoch.forward(ops, self.team)
        back, sums = epoch.backward(ops, self.team, training_after=ahead)
        loss, penalty, t_r = sums[-TOTALS:][[LOSS, PENALTY, OFFENDERS]].tolist()
        converged = ahead.status == back.status == Status.CONVERGED
        figures = [] if self.checker is None else [math.nan, math.nan]
        if Status.NON_FINITE in (ahead.status, back.status) or not np.isfinite(sums).all():
            self.progress.stopped = self.progress.non_finite = True
            converged = False
        else:
            if not converged and ops.options.tol > 0 and not self.progress.warned:
                self.progress.warned = True
                name = "BACKWARD" if ahead.status == Status.CONVERGED else "FORWARD"
                self._warn(
                    f"In epoch {number}, {step_limit_message(name, ops, self.team)}. Training goes on; see "
                    "history.converged"
                )
            if self.checker is None:
                self._consider(loss + ops.options.penalty_weight * penalty, True, number)
            elif number % self.settings.validate_every == 0 or number in (1, self.settings.epochs):
                figures = self._validate(number)
            if self.team.size > 1:
                ops.device.upload(ops.sums, sums)
            self.optimizer.step(number)
        seconds = time.perf_counter() - start
        self.history.append([number, loss, penalty, ahead.steps, back.steps, t_r, converged, seconds, *figures])

    def _validate(self, number: int) -> list[float]:
        """Score a cold start, which is what `predict` will do with these weights."""
        checker, patience = self.checker, self.settings.patience
        checker.device.clear(checker.x.value)
        status = epoch.forward(checker, self.team).status
        checker.loss_gradient()
        loss, hits = self.team.sum(checker.collect()[-TOTALS:])[[LOSS, HITS]].tolist()
        if status != Status.NON_FINITE:
            self._consider(loss, status == Status.CONVERGED or checker.options.tol == 0, number)
        if patience is not None and number - self.progress.best_epoch >= patience:
            self.progress.stopped = True
        return [
            loss,
            hits / self.checked if self.classes else math.sqrt(loss / self.checked / checker.job.architecture.outputs),
        ]

    def _consider(self, score: float, settled: bool, number: int) -> None:
        if score < self.progress.best_score:
            self.progress.best_score, self.progress.best_epoch, self.progress.best_settled = score, number, settled
            self.ops.device.copy(self.best, self.ops.work.weights)

    def _warn(self, message: str) -> None:
        if self.team.rank == 0:
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _failure(self) -> str | None:
        """What went wrong with the run, if its latest weights are not to be trusted."""
        if self.progress.non_finite or not np.isfinite(self.ops.device.host(self.ops.work.weights)).all():
            return f"Training stopped in epoch {len(self.history)} on a non-finite value. {NON_FINITE_ADVICE}"
        rate, losses = self.optimizer.rate, [row[1] for row in self.history]
        costs = [row[1] + self.ops.options.penalty_weight * row[2] for row in self.history]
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
        return self.ops.device.host(self.best if self.checker is not None or self._failure() else self.ops.work.weights)

    def report(self) -> None:
        """Warn about a run that failed, or whose best weights do not settle."""
        progress = self.progress
        if failure := self._failure():
            self._warn(f"{failure}. The best weights so far, of epoch {max(progress.best_epoch, 1)}, are kept")
        elif progress.best_epoch and not progress.best_settled and not progress.warned:
            self._warn(
                "With the best weights, a cold start reaches the step limit on the validation graph: raise max_iter"
            )
