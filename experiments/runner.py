"""Run experiments as lists of independent steps, keeping each step's rows so that a run can be continued.

An experiment is a module that `EXPERIMENTS` lists, with two names:

- `steps(run)` lists its `Step`s. Their rows, in that order, become NAME.csv.
- `TIMED` says whether the steps measure time. If so, they run one after another, with the machine to themselves.
"""

import importlib
import json
import math
import multiprocessing
import os
import platform
import runpy
import shutil
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import numba
import pandas as pd
import psutil
from tqdm import tqdm

import gnn_numba
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator
from gnn_numba.instrumentation.pages.folders import Rows, StepStore, to_json, write_csv
from gnn_numba.kernels.cpu.launches import start_threads

EXPERIMENTS = {
    "paper_costs": ("scaling", "degrees", "crossover", "shares", "convergence", "penalty"),
    "paper_learning": ("subgraph", "mutagenesis", "ranking"),
    "ours": (
        *("estimates", "roofline", "traffic", "peers", "wireless", "worth"),
        *("gradients", "reach", "traces", "solvers", "memory", "benchmarks"),
    ),
}
"""The experiments in each folder."""
_FOLDER_OF = {name: folder for folder, names in EXPERIMENTS.items() for name in names}
NAMES = tuple(_FOLDER_OF)
MODES = ("smoke", "reduced", "full")
T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """How the experiments are to run."""

    mode: str = "reduced"  # one of MODES; "smoke" only exercises the code
    backend: str = "cpu"
    data: Path | None = None  # the folder of the public data sets

    def pick(self, smoke: T, reduced: T, full: T) -> T:
        """The value that goes with this run's mode."""
        return (smoke, reduced, full)[MODES.index(self.mode)]


@dataclass(frozen=True)
class Step:
    """A call that gives some rows of an experiment's table. It can be pickled, to run in another process."""

    function: Callable[..., Rows]
    args: tuple[object, ...]
    apart: bool = False
    """Whether it needs a new process, as for its own peak memory."""

    def __call__(self) -> Rows:
        if self.apart:
            return in_new_process(Step(self.function, self.args))
        # Experiments leave the contractive region on purpose, and record `converged` instead.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gnn_numba.ConvergenceWarning)
            warnings.simplefilter("ignore", gnn_numba.DataWarning)
            rows = self.function(*self.args)
        return json.loads(to_json(rows))  # so that new rows are the same as rows read from disk


def in_new_process(function: Callable[..., T], *args: object) -> T:
    """Call the function in a fresh interpreter, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_resident_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # ru_maxrss would include the parent's peak
        with open("/proc/self/status") as status:
            peak = next(line for line in status if line.startswith("VmHWM"))
        return 1024 * int(peak.split()[1])
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts in bytes


def _start_worker(parent: int) -> None:
    def watch() -> None:  # a pool's workers would outlive a parent that is killed
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    start_threads()
    numba.set_num_threads(1)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Run the kernels of a block on so many threads."""
    before = start_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)


def process_pool() -> ProcessPoolExecutor:
    """A process of one thread for each core."""
    return ProcessPoolExecutor(start_threads(), multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),))


def _on_all_ranks(steps: dict[int, Step], comm: Communicator) -> Iterator[tuple[int, Rows]]:
    """Run one step on each rank at a time. Rank 0 gets the rows."""
    keys = list(steps)
    with comm.own_cores():
        for start in range(0, len(keys), comm.size):
            with comm.sharing_errors():
                own = start + comm.rank
                own_results = [(k, steps[k]()) for k in keys[own : own + 1]]  # none, when the steps have run out
            for results in comm.gather(own_results):
                yield from results


def machine() -> dict[str, object]:
    """The hardware and the versions, for a report."""
    import llvmlite.binding as llvm

    versions = {name: metadata.version(name) for name in ("numba", "numpy")}
    return {
        "cpu": f"{platform.machine()} {llvm.get_host_cpu_name()}",
        "threads": start_threads(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "gnn_numba": gnn_numba.__version__,
    } | versions


class Runner:
    """Runs experiments, and writes their tables and environment.csv into the folder `out`."""

    def __init__(self, run: Run, out: Path, comm: Communicator = ONE_PROCESS) -> None:
        self.run = run
        self.out = out
        self.comm = comm
        self.store = StepStore(out, f"environment-{run.mode}-{run.backend}", "gnn_numba.experiments")
        self._pool: ProcessPoolExecutor | None = None

    def close(self) -> None:
        """End the processes that ran the untimed steps."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def _on_all_cores(self, steps: dict[int, Step]) -> Iterator[tuple[int, Rows]]:
        """Run the steps in a pool. Small graphs use cores better as separate processes than as threads."""
        if self._pool is None:
            self._pool = process_pool()
        futures = {self._pool.submit(step): k for k, step in steps.items()}
        for future in as_completed(futures):
            yield futures[future], future.result()

    def prepare(self, steps: list[Step]) -> None:
        """Run some steps side by side for their effect, such as to compile kernels."""
        for _ in self._results(dict(enumerate(steps)), timed=False):
            pass
        self.comm.sleep_until_all_arrive()

    def experiment(self, name: str) -> None:
        """Run the steps that are not yet on disk, and write NAME.csv."""
        comm = self.comm
        module = importlib.import_module(f".{_FOLDER_OF[name]}.{name}", __package__)
        start = time.perf_counter()
        with comm.sharing_errors():
            steps: list[Step] = module.steps(self.run)
        rows_of_step = [self.store.load(f"{name}-{k}", step.args) for k, step in enumerate(steps)]
        missing = [k for k, rows in enumerate(rows_of_step) if rows is None]
        missing = comm.allgather(missing)[0]  # the ranks may see different disks, and rank 0's counts
        kept = len(steps) - len(missing)

        results = self._results({k: steps[k] for k in missing}, module.TIMED)
        hide_bar = True if comm.rank > 0 else None  # None shows it on a terminal
        for k, rows in tqdm(results, name, total=len(steps), leave=False, initial=kept, disable=hide_bar):
            self.store.save(f"{name}-{k}", steps[k].args, rows)
            rows_of_step[k] = rows

        if comm.rank == 0 and steps:
            write_csv(self.out / f"{name}.csv", pd.DataFrame([row for rows in rows_of_step for row in rows or ()]))
            seconds = time.perf_counter() - start
            self._record(name, math.nan if kept else seconds)
            remark = f" ({kept} of {len(steps)} steps kept from an interrupted run)" if kept else ""
            print(f"{name}: {seconds:.0f} s{remark}, into {self.out / name}.csv", file=sys.stderr)
        comm.sleep_until_all_arrive()  # so that timings have the cores to themselves

    def _results(self, steps: dict[int, Step], timed: bool) -> Iterator[tuple[int, Rows]]:
        """The number and the rows of each step, as it finishes."""
        if not timed and self.comm.size > 1:
            return _on_all_ranks(steps, self.comm)
        if self.comm.rank > 0:
            return iter(())
        if not timed and self.run.mode != "smoke":
            return self._on_all_cores(steps)
        return ((k, step()) for k, step in steps.items())

    def _record(self, name: str, seconds: float) -> None:
        """Replace the experiment's row in environment.csv."""
        backend = self.run.backend if name in ("scaling", "peers") else "cpu"
        if backend == "cuda":
            from gnn_numba.kernels.cuda.device import description

            backend = description()
        row = {
            "experiment": name,
            "mode": self.run.mode,
            "backend": backend,
            "date": date.today().isoformat(),
            "seconds": seconds,
        }
        path = self.out / "environment.csv"
        before = pd.read_csv(path, dtype=str).to_dict("records") if path.exists() else []
        others = [old for old in before if old["experiment"] != name]
        write_csv(path, pd.DataFrame([*others, row | machine()]))

    def finish(self, names: list[str]) -> None:
        """Forget the steps of a completed run, so that the next one measures again."""
        if self.comm.rank > 0:
            return
        for name in names:
            for path in self.store.folder.glob(f"{name}-*.json"):
                path.unlink()
        all_stores = self.store.folder.parent
        if not any(all_stores.glob("*/*.json")):
            shutil.rmtree(all_stores, ignore_errors=True)


def main(name: str) -> None:
    """`python -m gnn_numba.experiments.NAME` hands over to the program `gnn-numba reproduce --only NAME`."""
    sys.argv[1:1] = ["reproduce", "--only", name]
    runpy.run_module("gnn_numba", run_name="__main__")
