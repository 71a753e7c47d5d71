"""Accuracy, seconds and memory beside PyTorch Geometric's stock models, on the same splits. It needs `--data DIR`.

Each data set gives ten accuracies, by which the libraries are compared in pairs: one for each of its own splits, or of
ten folds where its one test part is small, or else for each tenth of that part.
"""

import functools
import importlib.util
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from gnn_numba import read
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.experiments.runner import Run, Step, in_new_process, main, peak_resident_bytes
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.options import Options
from gnn_numba.training import prediction, recipes, tuning
from gnn_numba.training.evaluation import Experiment, Outcome
from gnn_numba.training.trainer import Settings

TIMED = False  # its seconds are those of one thread, so two steps can run at once
SETS = ("PROTEINS", "minesweeper", "cora", "texas-10", "cornell-10", "texas")
TRIALS = 6
PARTS = 10
SMALL_TEST = 500
"""A single test part with fewer rows is replaced by folds."""
SEARCHED_ONCE = 10_000
"""From this many nodes, settings are searched on the first split alone."""
Choices = dict[str, Any]


class Extent(NamedTuple):
    """How much of the experiment is run."""

    splits: int
    seeds: int  # where there is one split
    trials: int
    epochs: int | None


class _Trained(NamedTuple):
    """What one training gave."""

    validation_accuracy: float
    is_right: np.ndarray  # for each test row
    seconds: float


class _Library(NamedTuple):
    """One library's models on one split."""

    train: Callable[[int, int], _Trained]
    """From a candidate's number and a seed."""
    search: Callable[[], int]
    """Chooses a candidate on the validation part."""
    candidates: list[Choices]
    stock_names: list[str]
    """The names of the first candidates, which are what a user gets without a search."""


def splits_of(path: Path) -> list[Split]:
    """The file's own splits, or folds if it has only one and that has few test rows."""
    datasets = [read(path, split_index=k) for k in range(read(path).split_count)]
    splitters = [Splitter(dataset, *dataset.targets(), seed=0) for dataset in datasets]
    own = [splitter.single() for splitter in splitters]
    return splitters[0].folds(PARTS) if len(own) == 1 and own[0].test.sum() < SMALL_TEST else own


def _gnn_numba(path: Path, split: Split, extent: Extent) -> _Library:
    numba.set_num_threads(1)
    dataset = read(path)
    experiment = Experiment(dataset, dataset.targets()[0], split, Options())
    given = {"epochs": extent.epochs} if extent.epochs else {}
    candidates = recipes.candidates(experiment.shape, given)[: extent.trials]

    def outcome_of(choices: Choices) -> Outcome:
        options, settings = recipes.applied(choices)
        return experiment.train(settings, options=options)

    def train(candidate: int, seed: int) -> _Trained:
        start = time.process_time()
        outcome = outcome_of(candidates[candidate] | {"seed": seed})
        seconds = time.process_time() - start
        head, outputs = prediction.outputs(outcome.model, experiment.graph)
        is_right = head.decode(outputs[split.test]) == experiment.y[split.test]
        return _Trained(outcome.scores["validation_accuracy"], is_right, seconds)

    def search() -> int:
        return candidates.index(tuning.search(candidates, lambda _, choices: outcome_of(choices))[0])

    stock_options, _ = recipes.applied(candidates[0])
    experiment.train(Settings(2, "adam"), options=stock_options)  # loads the kernels
    return _Library(functools.cache(train), search, candidates, ["gnn-numba"])


def _pyg(path: Path, split: Split, extent: Extent) -> _Library:
    from gnn_numba.experiments.ours.peers import in_pyg

    data = dict(np.load(path)) | {"train_mask": split.train, "val_mask": split.validation, "test_mask": split.test}
    candidates = in_pyg.candidates(per_graph="batch" in data, wide=data["x"].shape[1] > 500)[: extent.trials]

    @functools.cache
    def train(candidate: int, seed: int) -> _Trained:
        start = time.process_time()
        validation, is_right = in_pyg.train(data, candidates[candidate], seed, extent.epochs or in_pyg.EPOCHS)
        return _Trained(validation, is_right, time.process_time() - start)

    def search() -> int:
        return max(range(len(candidates)), key=lambda candidate: train(candidate, 0).validation_accuracy)

    return _Library(train, search, candidates, [each["model"] for each in candidates[:2]])


def _rows_of(models: _Library, candidate: int, split: int | None, seeds: int) -> Rows:
    """A row for one of several splits or, if `split` is None, for each seed and each tenth of the test rows."""
    rows = []
    for seed in range(seeds if split is None else 1):
        trained = models.train(candidate, seed)
        run = {"seed": seed, "choices": str(models.candidates[candidate]), "seconds": trained.seconds}
        run["validation_accuracy"] = 100 * trained.validation_accuracy
        parts = {k: trained.is_right[k::PARTS] for k in range(PARTS)} if split is None else {split: trained.is_right}
        rows += [run | {"part": k, "test_accuracy": 100 * is_right.mean()} for k, is_right in parts.items()]
    return rows


def _measure(path: Path, library: str, extent: Extent) -> Rows:
    """The stock models on every split, and then the model that the library's search chooses."""
    warnings.simplefilter("ignore")
    splits = splits_of(path)
    searches_once = read(path).structure.num_nodes >= SEARCHED_ONCE
    rows: Rows = []
    chosen = 0
    for k, split in enumerate(splits[: extent.splits]):
        models = (_gnn_numba if library == "gnn-numba" else _pyg)(path, split, extent)
        number = k if len(splits) > 1 else None
        for candidate, name in enumerate(models.stock_names):
            found = _rows_of(models, candidate, number, extent.seeds)
            memory = {"bytes": peak_resident_bytes()} if k == 0 else {}  # before any search has raised it
            rows += [row | {"model": name} | memory for row in found]
        tuned: Choices = {"model": f"{library}, tuned", "trials": len(models.candidates)}
        if k == 0 or not searches_once:
            done_already = sum(models.train(stock, 0).seconds for stock in range(2)) if library == "PyG" else 0.0
            start = time.process_time()
            chosen = models.search()
            tuned["search_seconds"] = time.process_time() - start + done_already
        rows += [row | tuned for row in _rows_of(models, chosen, number, extent.seeds)]
    return [{"data": path.stem.removesuffix("-10"), "library": library} | row for row in rows]


def measure(*args: object) -> Rows:
    """`_measure` in a process of its own, whose peak memory is then that of one library."""
    return in_new_process(_measure, *args)


def installed() -> bool:
    """Whether PyTorch Geometric can be imported."""
    return importlib.util.find_spec("torch_geometric") is not None


def files(data: Path | None) -> list[Path]:
    """Those of the data sets that the folder has."""
    if data is None:
        return []
    paths = [data / f"{name}.npz" for name in SETS]
    return [path for path in paths if path.exists() and not path.with_stem(f"{path.stem}-10").exists()]


def steps(run: Run) -> list[Step]:
    extent = run.pick(Extent(2, 1, 2, 5), Extent(2, 1, 2, None), Extent(PARTS, 3, TRIALS, None))
    libraries = ("PyG", "gnn-numba") if installed() else ()
    return [Step(measure, (path, library, extent)) for path in files(run.data) for library in libraries]


if __name__ == "__main__":
    main("benchmarks")
