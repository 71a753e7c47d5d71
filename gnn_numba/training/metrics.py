"""Scores of predictions against targets. A score that the rows cannot give is None."""

from typing import Any

import numpy as np
import pandas as pd

from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.layout import LOSS
from gnn_numba.training import intervals
from gnn_numba.training.targets import Head, Targets

_OUTPUTS_AT_ONCE = 2**22
Scores = dict[str, Any]
LARGEST_MATRIX = 100  # classes


def root_mean_square(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The root mean square of the entries that are not NaN, without overflow or underflow in the squares."""
    peak = np.fmax.reduce(np.abs(values), axis, initial=0, keepdims=True)
    count = np.maximum((~np.isnan(values)).sum(axis), 1)
    return np.squeeze(peak, axis) * np.sqrt(np.nansum((values / np.where(peak > 0, peak, 1)) ** 2, axis) / count)


def known_mean(values: np.ndarray) -> np.ndarray:
    """The mean of each column's entries that are not NaN."""
    return np.nansum(values / np.maximum((~np.isnan(values)).sum(0), 1), 0)


def _of_values(predicted: np.ndarray, y: np.ndarray) -> Scores:
    """The scores of a regression. r2 is the mean over the columns that vary."""
    y = np.ma.filled(y.astype(float), np.nan).reshape(len(y), -1)
    errors = predicted.reshape(y.shape) - y
    spread = root_mean_square(y - known_mean(y), 0)
    varies = np.fmax.reduce(y, 0) > np.fmin.reduce(y, 0)
    unexplained = (root_mean_square(errors, 0)[varies] / spread[varies]) ** 2
    return {
        "rmse": float(root_mean_square(errors)),
        "mae": float(known_mean(np.abs(errors).ravel())),
        "r2": float(1 - unexplained.mean()) if varies.any() else None,
    }


def _auc(score: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one; a tie counts half."""
    ranks = pd.Series(score).rank().to_numpy()
    count = int(positive.sum())
    return float((ranks[positive].sum() - count * (count + 1) / 2) / (count * (len(score) - count)))


def _mean_auc(head: Head, outputs: np.ndarray, truth: np.ndarray) -> float | None:
    """The AUC of each class against the rest, as a mean over the classes of which some rows are, and some are not."""
    assert head.classes is not None
    classes = [k for k in range(len(head.classes)) if 0 < (truth == k).sum() < len(truth)]
    if not classes:
        return None
    chances = np.hstack([-outputs, outputs]) if head.outputs == 1 else head.probabilities(outputs.astype(float))
    return float(np.mean([_auc(chances[:, k], truth == k) for k in classes]))


def _of_classes(head: Head, outputs: np.ndarray, y: np.ndarray) -> Scores:
    """The scores of a classification. Means are over the classes that occur, which the model need not know."""
    assert head.classes is not None
    found, inverse = np.unique(y, return_inverse=True)
    names = list(dict.fromkeys(map(str, [*head.classes.tolist(), *found.tolist()])))
    places = {name: k for k, name in enumerate(names)}
    truth = np.array([places[str(name)] for name in found.tolist()])[inverse.ravel()]
    guess = head.codes(outputs)
    right = np.bincount(truth[truth == guess], minlength=len(names))
    actual = np.bincount(truth, minlength=len(names))
    guessed = np.bincount(guess, minlength=len(names))
    occurs = actual + guessed > 0
    auc = confusion = None
    if len(names) <= LARGEST_MATRIX:
        pairs = np.bincount(truth * len(names) + guess, minlength=len(names) ** 2)
        confusion = pairs.reshape(len(names), -1).tolist()
        auc = _mean_auc(head, outputs, truth)
    return {
        "accuracy": float(right.sum() / len(y)),
        "macro_f1": float((2 * right[occurs] / (actual + guessed)[occurs]).mean()),
        "auc": auc,
        "recall": {name: float(right[k] / actual[k]) for name, k in places.items() if actual[k]},
        "classes": names,
        "confusion": confusion,
    }


def errors_of_rows(head: Head, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, 1 if its class is wrong and 0 if not or, in a regression, the root mean square of its errors."""
    predicted = head.decode(outputs)
    if head.classes is not None:
        return (predicted.ravel().astype(str) != np.asarray(y).ravel().astype(str)).astype(float)
    y = np.ma.filled(y.astype(float), np.nan).reshape(len(y), -1)
    return root_mean_square(predicted.reshape(y.shape) - y, 1)


def interval(head: Head, errors: np.ndarray) -> intervals.Interval:
    """The 95% interval of the accuracy or the RMSE, from `errors_of_rows`. It takes the rows as independent."""
    if head.classes is None:
        return intervals.of_root_mean_square(errors)
    return intervals.of_share(1 - float(errors.mean()), len(errors))


def scores(head: Head, outputs: np.ndarray, y: np.ndarray) -> Scores:
    """Score at least one row of raw outputs. In `confusion`, a row is a true class and a column a predicted one."""
    return _of_values(head.decode(outputs), y) if head.classes is None else _of_classes(head, outputs, y)


def loss_of(outputs: np.ndarray, targets: Targets) -> float:
    """e for outputs on the host, by the criterion's own kernel in float64."""
    device = CpuDevice("float64")
    criterion = targets.criterion
    width = outputs.shape[1]
    rows_at_once = max(1, _OUTPUTS_AT_ONCE // width)
    total = 0.0
    for start in range(0, len(targets.rows), rows_at_once):
        some = slice(start, start + rows_at_once)
        o = outputs[targets.rows[some]].astype(float)
        rows = np.arange(len(o), dtype=np.int32)
        wanted = rows, targets.y[some].astype(float), targets.codes[some], targets.weights.astype(float), criterion.off
        work = device.work(device.zeros((0,)), width + 2, len(o))
        device.run(criterion.kernel, device.plan(len(o)), work, o, *wanted, False, np.empty_like(o))
        total += work.partial[:, LOSS].sum()
    return float(total)
