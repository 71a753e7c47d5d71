"""Choose among some settings on the validation part. The default is kept unless another clearly beats it."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gnn_numba.engine.protocols import ONE_PROCESS, Communicator
from gnn_numba.errors import ConvergenceError, ConvergenceWarning, MemoryLimitError, warn
from gnn_numba.training import intervals
from gnn_numba.training.evaluation import Outcome
from gnn_numba.training.recipes import Choices

FINALISTS = 2
"""The candidates beside the default that are trained to the end. Where there are more, a short training picks them."""


@dataclass(frozen=True)
class Trial:
    """One training of the search."""

    choices: Choices
    score: float | None
    """The validation's accuracy, mean recall or RMSE. None if the training failed."""
    seconds: float
    is_short: bool = False
    """Whether it was only to find out if the choices deserve a whole training."""


class _Result(NamedTuple):
    """A training that did not fail."""

    choices: Choices
    outcome: Outcome
    warnings: list[warnings.WarningMessage]

    @property
    def demerit(self) -> tuple[float, float]:
        """The lower, the better. A tie in the score goes to the lower validation loss."""
        return self.outcome.validation_losses.mean(), self.outcome.history["validation_loss"].min()

    def clearly_beats(self, other: "_Result") -> bool:
        """Whether the 95% interval of its lead, over the same validation rows, excludes zero."""
        least_lead, _ = intervals.of_mean(other.outcome.validation_losses - self.outcome.validation_losses)
        return least_lead > 0


def measure_of(choices: Choices, outcome: Outcome) -> tuple[str, float]:
    """The name and the value of the score to choose by. Under class weights, each class counts alike."""
    scores = outcome.scores
    if "validation_rmse" in scores:
        return "rmse", scores["validation_rmse"]
    if choices.get("class_weight") is None:
        return "accuracy", scores["validation_accuracy"]
    return "mean recall", sum(scores["validation_recall"].values()) / len(scores["validation_recall"])


def _shortened(choices: Choices) -> Choices:
    """The choices for a short training: half their patience, or a quarter of their epochs if that is less."""
    epochs = min((choices["patience"] or choices["epochs"]) // 2, choices["epochs"] // 4)
    return choices | {"epochs": max(epochs, 1)}


def search(
    candidates: list[Choices],
    train: Callable[[int | None, Choices], Outcome],
    budget: float | None = None,
    report: Callable[[int, str, Trial], None] = lambda *_: None,
    comm: Communicator = ONE_PROCESS,
) -> tuple[Choices, Outcome, list[Trial]]:
    """Return the chosen candidate, its outcome, and the last trial of each candidate. The first is the default.

    `train` gets the candidate's number, or None for a short training, which is not worth a checkpoint. No trial
    starts after `budget` seconds. Only the winner's warnings are shown. `report` is told of each trial: its
    candidate's number, the name of its score, and the trial.
    """
    start = time.monotonic()
    trials: dict[int, Trial] = {}
    failures: list[Exception] = []
    finished: dict[int, _Result] = {}
    started: dict[int, _Result] = {}

    def attempt(k: int, is_short: bool) -> None:
        begun = time.monotonic()
        if finished and budget is not None and comm.max(begun - start)[0] > budget:
            return
        choices = candidates[k]
        name, score = "score", None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            try:
                outcome = train(None, _shortened(choices)) if is_short else train(k, choices)
            except (ConvergenceError, MemoryLimitError) as error:
                failures.append(error)
            else:
                name, score = measure_of(choices, outcome)
                (started if is_short else finished)[k] = _Result(choices, outcome, caught)
        trials[k] = Trial(choices, score, time.monotonic() - begun, is_short)
        report(k, name, trials[k])

    attempt(0, is_short=False)
    challengers = list(range(1, len(candidates)))
    if len(challengers) > FINALISTS:
        for k in challengers:
            attempt(k, is_short=True)
        challengers = sorted(started, key=lambda k: started[k].demerit)[:FINALISTS]
    for k in challengers:
        attempt(k, is_short=False)
    if not finished:
        raise failures[0]

    winner = min(finished.values(), key=lambda result: result.demerit)
    if 0 in finished and not winner.clearly_beats(finished[0]):
        winner = finished[0]
    for each in winner.warnings:
        warn(str(each.message), each.category)
    return winner.choices, winner.outcome, list(trials.values())
