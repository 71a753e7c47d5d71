"""Scores of predictions against targets. A score that the rows cannot give is None."""

from typing import Any

import numpy as np
import pandas as pd

from gnn_numba.training.targets import Head

Scores = dict[str, Any]
LARGEST_MATRIX = 100  # classes


def root_mean_square(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Of the entries that are not NaN. In units of the peak, so that the squares can neither overflow nor vanish."""
    peak, count = np.fmax.reduce(np.abs(values), axis, initial=0), np.maximum((~np.isnan(values)).sum(axis), 1)
    return peak * np.sqrt(np.nansum((values / np.where(peak > 0, peak, 1)) ** 2, axis) / count)


def known_mean(values: np.ndarray) -> np.ndarray:
    """Of each column's entries that are not NaN."""
    return np.nansum(values / np.maximum((~np.isnan(values)).sum(0), 1), 0)


def _of_values(predicted: np.ndarray, y: np.ndarray) -> Scores:
    """r2 is the mean over the columns that vary."""
    y = np.ma.filled(y.astype(float), np.nan).reshape(len(y), -1)
    errors = predicted.reshape(y.shape) - y
    spread, varies = root_mean_square(y - known_mean(y), 0), np.fmax.reduce(y, 0) > np.fmin.reduce(y, 0)
    unexplained = (root_mean_square(errors, 0)[varies] / spread[varies]) ** 2
    return {
        "rmse": float(root_mean_square(errors)),
        "mae": float(known_mean(np.abs(errors).ravel())),
        "r2": float(1 - unexplained.mean()) if varies.any() else None,
    }


def _auc(score: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one; a tie counts half."""
    ranks, count = pd.Series(score).rank().to_numpy(), int(positive.sum())
    return float((ranks[positive].sum() - count * (count + 1) / 2) / (count * (len(score) - count)))


def _of_classes(head: Head, outputs: np.ndarray, y: np.ndarray) -> Scores:
    """Means are over the classes that occur. One that the model does not know is never predicted."""
    assert head.classes is not None
    known, (found, inverse) = [str(name) for name in head.classes.tolist()], np.unique(y, return_inverse=True)
    places = {name: k for k, name in enumerate(dict.fromkeys([*known, *map(str, found.tolist())]))}
    truth, guess = np.array([places[str(name)] for name in found.tolist()])[inverse.ravel()], head.codes(outputs)
    right, actual, guessed = (
        np.bincount(each, minlength=len(places)) for each in (truth[truth == guess], truth, guess)
    )
    occurs, auc, confusion = actual + guessed > 0, None, None
    if len(places) <= LARGEST_MATRIX:
        confusion = (
            np.bincount(truth * len(places) + guess, minlength=len(places) ** 2).reshape(len(places), -1).tolist()
        )
        if rivals := [k for k in range(len(known)) if 0 < actual[k] < len(y)]:
            chances = np.hstack([-outputs, outputs]) if head.outputs == 1 else head.probabilities(outputs.astype(float))
            auc = float(np.mean([_auc(chances[:, k], truth == k) for k in rivals]))
    return {
        "accuracy": float(right.sum() / len(y)),
        "macro_f1": float((2 * right[occurs] / (actual + guessed)[occurs]).mean()),
        "auc": auc,
        "recall": {name: float(right[k] / actual[k]) for name, k in places.items() if actual[k]},
        "classes": list(places),
        "confusion": confusion,
    }


def scores(head: Head, outputs: np.ndarray, y: np.ndarray) -> Scores:
    """For at least one row. In `confusion`, a row is a true class and a column a predicted one."""
    return _of_values(head.decode(outputs), y) if head.classes is None else _of_classes(head, outputs, y)
