"""Fit each instruction's seconds on this machine to its closed form, once, and keep the fit."""

import contextlib
import json
import os
import platform
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from gnn_numba import InputError, storage
from gnn_numba.engine.bound_graph import Job, padded
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.kernels import jit
from gnn_numba.kernels.cpu.launches import start_threads
from gnn_numba.kernels.cpu.steps import WIDEST
from gnn_numba.kernels.sources import digest_of_packages, text_digest
from gnn_numba.options import Options
from gnn_numba.training.problem import Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings

from ..formulas import costs
from ..formulas.sizes import Facts, divide_up
from ..metering import timed, with_mean_work
from ..workloads import family_graph, with_offenders

_CACHE_BYTES = 2**23
_CACHE_LINE_BYTES = 64
Rates = dict[str, list[float]]
"""For each instruction, the seconds for one unit of each of its `features`."""


class TimedShape(NamedTuple):
    """The sizes of a job that the calibration times."""

    nodes: int
    degree: int
    s: int
    hi: int
    node_label_dim: int


SHAPES = (
    TimedShape(300, degree=2, s=2, hi=4, node_label_dim=1),
    TimedShape(2_500, degree=4, s=6, hi=8, node_label_dim=3),
    TimedShape(6_000, degree=6, s=24, hi=48, node_label_dim=8),
    TimedShape(8_000, degree=3, s=20, hi=8, node_label_dim=24),
    TimedShape(12_000, degree=12, s=3, hi=40, node_label_dim=2),
    TimedShape(40_000, degree=2, s=12, hi=24, node_label_dim=6),
    TimedShape(60_000, degree=12, s=4, hi=8, node_label_dim=2),
    TimedShape(70_000, degree=7, s=10, hi=12, node_label_dim=3),
    TimedShape(400_000, degree=3, s=7, hi=14, node_label_dim=2),
)


def _cache_misses(job: Job) -> float:
    """About how many cache lines one pass over the arcs fetches from memory, on a graph without locality."""
    options = job.options
    width = padded(options.hidden[0], options) if schedule_for(job).name == "factored" else options.state_dim
    row_bytes = width * job.itemsize
    all_rows = job.nodes * row_bytes
    return job.arcs * divide_up(row_bytes, _CACHE_LINE_BYTES) * all_rows / (all_rows + _CACHE_BYTES)


def features(job: Job, facts: Facts) -> dict[str, list[float]]:
    """What one execution's time may depend on: a launch, flops, activations, cache misses, arcs and nodes."""
    misses = _cache_misses(job)
    return {
        name: [1.0, float(cost.flops), float(cost.activations), misses, job.arcs, job.nodes]
        for name, cost in costs(job, facts).items()
    }


def seconds_of(job: Job, facts: Facts, recalibrate: bool) -> dict[str, float]:
    """The time of one execution of each instruction, at the rates that were fitted on this machine."""
    rates = rates_for(job, recalibrate)
    return {name: float(np.dot(rates[name], sizes)) for name, sizes in features(job, facts).items() if name in rates}


def rates_for(job: Job, fresh: bool = False) -> Rates:
    """The fit for this job's kernels. It is measured if the cache has none for this machine, or if `fresh`."""
    options = _kernel_options(job)
    path = _cache_path(options)
    if not fresh:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(path.read_text())
    rates = _calibrate(options)
    with contextlib.suppress(InputError), storage.replacing(path) as file:  # without a cache it is only slower
        file.write(json.dumps(rates).encode())
    return rates


def _kernel_options(job: Job) -> Options:
    """The options that decide which kernels the job runs. All others have their defaults."""
    options = job.options
    solver = "plain" if options.solver in ("auto", "settling") else options.solver  # without a tolerance they are one
    schedule = schedule_for(job).name
    return Options(options.kind, dtype=options.dtype, schedule=schedule, backend=options.backend, solver=solver)


def _cache_path(options: Options) -> Path:
    """The file of the fit for these options, this code and this machine."""
    import llvmlite.binding as llvm

    code = (jit.SOURCES, digest_of_packages("gnn_numba.instrumentation"))
    machine = (platform.node(), llvm.get_host_cpu_name(), start_threads(), numba.__version__)
    gpu = None
    if options.backend == "cuda":
        from gnn_numba.kernels.cuda.device import description

        gpu = description()
    key = text_digest(repr((options, code, machine, gpu)))
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "gnn-numba", f"calibration-{key}.json")


def _calibrate(options: Options) -> Rates:
    """Time an epoch of each shape, and fit the rates of each instruction."""
    samples: dict[str, list[np.ndarray]] = {}
    for shape in SHAPES:
        for name, sample in _features_per_second(options, shape).items():
            samples.setdefault(name, []).append(sample)
    return {name: _fit_rates(np.array(rows)) for name, rows in samples.items()}


def _features_per_second(options: Options, shape: TimedShape) -> dict[str, np.ndarray]:
    """Each instruction's features divided by its seconds, in an epoch in which a tenth of the nodes offend."""
    graph = family_graph("regular", shape.nodes, shape.nodes * shape.degree, shape.node_label_dim)
    y = np.zeros(shape.nodes)
    options = replace(
        options,
        state_dim=min(shape.s, WIDEST) if options.schedule == "streamed" else shape.s,
        hidden=() if options.schedule == "affine" else (shape.hi,),
        output_hidden=(shape.hi,),
        tol=0.0,
        max_iter=3,
    )
    model = with_offenders(Problem.supervised(Snapshot(options), graph, y), 0.1)
    bound_model, (meter,) = timed(Problem.supervised(model, graph, y), Settings(1, "sgd", 0.0))
    facts = with_mean_work(Facts(supervised=shape.nodes, optimizer="sgd"), [meter])
    return {
        name: np.array(amounts) / np.median(meter.readings[name])
        for name, amounts in features(bound_model.job, facts).items()
        if name in meter.readings
    }


def _fit_rates(samples: np.ndarray) -> list[float]:
    """The rates, none negative, that bring `samples @ rates` closest to 1. That makes the relative errors least."""
    from scipy.optimize import nnls

    scale = np.maximum(samples.max(axis=0), 1e-300)
    scaled_rates, _ = nnls(samples / scale, np.ones(len(samples)))
    return (scaled_rates / scale).tolist()
