"""Warnings about regression targets that training cannot reach, as with weights that the user has set."""

import sys

import numpy as np

from gnn_numba.errors import DataWarning, InputError, warn
from gnn_numba.spelling import option
from gnn_numba.training.problem import Problem
from gnn_numba.training.targets import RANGES

# Ratios between the sizes of the targets and of the outputs
_HARD = 1e4
_HOPELESS = 1e18


def target_range(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest training target of each output. Where none is known, the first is the larger."""
    supervision = problem.parts[0].supervision
    assert supervision is not None
    y = problem.head.as_outputs(supervision)
    return np.fmin.reduce(y, 0, initial=sys.float_info.max), np.fmax.reduce(y, 0, initial=-sys.float_info.max)


def check_targets(problem: Problem, lowest: np.ndarray, highest: np.ndarray) -> None:
    """Speak up about each output whose targets, which lie in this range, it cannot learn."""
    architecture = problem.architecture
    activation = problem.options.output_activation
    least, most = RANGES[activation]
    weights = problem.units.taken_out_of(problem.weights(), architecture) if problem.units else problem.weights()
    last_layer = architecture.flatten(weights)[architecture.last_layer("output")]
    for k, (low, high) in enumerate(zip(lowest.tolist(), highest.tolist(), strict=True)):
        name = "the targets in y" if len(lowest) == 1 else f"the targets in column {k} of y"
        if low > high:
            warn(f"{name} are unknown in every training row, so that output is not learned", DataWarning)
        elif activation == "linear":
            shift, scale = (0, 1) if problem.units is None else (each[k] for each in problem.units.targets)
            _check_scale(name, (low - shift) / scale, (high - shift) / scale, float(np.abs(last_layer).max()))
        elif low < least - 1e-6 or high > most + 1e-6:
            warn(
                f"{name} run from {low:.3g} to {high:.3g}, but {option('output_activation', activation)} gives only "
                f"{least:g} to {most:g}: rescale them",
                DataWarning,
            )


def _check_scale(name: str, lowest: float, highest: float, unit: float) -> None:
    """Speak up where targets are out of reach of an output layer with weights of size `unit`."""
    size = max(-lowest, highest)
    spread = highest - lowest
    ratio = max(size / max(unit, 1), min(unit, 1) / size) if size else 1
    advice = "Standardise y, and scale the predictions back"
    message = f"{name} are of size {size:.3g}, and the model's outputs of size {unit:.1g}: training cannot bridge that"
    if ratio > _HOPELESS:
        raise InputError(f"{message}. {advice}")
    if ratio > _HARD:
        warn(f"{message}. {advice}", DataWarning)
    elif size > _HARD * spread and spread > 1e-12 * size:
        warn(f"{name} are of size {size:.3g}, but differ by only {spread:.3g}. {advice}", DataWarning)
