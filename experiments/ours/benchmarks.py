"""Accuracy, seconds and memory beside PyTorch Geometric's stock models, on the same splits. It needs `--data DIR`.

Each data set gives ten accuracies, by which the libraries are compared in pairs: one for each of its own splits, or of
ten folds where its one test part is small, or else for each tenth of that part. Simple baselines stand beside them.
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
from scipy.stats import mannwhitneyu

from gnn_numba import GNN, Graph, read
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.experiments.runner import Run, Step, main, peak_resident_bytes
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.options import Options
from gnn_numba.training import prediction, recipes, tuning
from gnn_numba.training.evaluation import Experiment, Outcome

TIMED = False  # its seconds are those of one thread, so two steps can run at once
SETS = ("PROTEINS", "minesweeper", "cora", "texas-10", "cornell-10", "texas")
TRIALS = 6
PARTS = 10
SMALL_TEST = 500
"""A single test part with fewer rows is replaced by folds."""
LARGEST_CLASS, NO_ARCS, SIZE_ALONE = BASELINES = "the largest class", "no arcs", "a graph's size alone"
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

    logits: np.ndarray  # a row for each node or graph, and a column for each class
    seconds: float


class _Library(NamedTuple):
    """One library's models on one split."""

    train: Callable[[int, int], _Trained]
    """From a candidate's number and a seed."""
    search: Callable[[int], int] | None
    """Chooses a candidate on the validation part, given a seed."""
    candidates: list[Choices]
    stock_names: list[str]
    """The names of the first candidates, which are what a user gets without a search."""


def splits_of(path: Path) -> list[Split]:
    """The file's own splits, or folds if it has only one and that has few test rows."""
    datasets = [read(path, split_index=k) for k in range(read(path).split_count)]
    splitters = [Splitter(dataset, *dataset.targets(), seed=0) for dataset in datasets]
    own = [splitter.single() for splitter in splitters]
    return splitters[0].folds(PARTS) if len(own) == 1 and own[0].test.sum() < SMALL_TEST else own


def _logits(experiment: Experiment, outcome: Outcome, arcs: bool = True) -> np.ndarray:
    graph = experiment.graph
    head, outputs = prediction.outputs(
        outcome.model, graph if arcs else Graph([], graph.node_labels, None, graph.graph_index)
    )
    classes = np.unique(experiment.y)  # of which training may have lacked some
    probabilities = np.zeros((len(outputs), len(classes)))
    probabilities[:, np.searchsorted(classes, np.asarray(head.classes))] = head.probabilities(outputs)
    return np.log(probabilities.clip(1e-30))


def _timed(train: Callable[[int, int], np.ndarray]) -> Callable[[int, int], _Trained]:
    @functools.cache
    def timed(candidate: int, seed: int) -> _Trained:
        start = time.process_time()
        return _Trained(train(candidate, seed), time.process_time() - start)

    return timed


def _gnn_numba(experiment: Experiment, given: Choices, trials: int) -> _Library:
    numba.set_num_threads(1)
    candidates = recipes.candidates(experiment.shape, given)[:trials]

    def outcome_of(choices: Choices) -> Outcome:
        options, settings = recipes.applied(choices)
        return experiment.train(settings, options=options)

    def train(candidate: int, seed: int) -> np.ndarray:
        return _logits(experiment, outcome_of(candidates[candidate] | {"seed": seed}))

    def search(seed: int) -> int:
        return candidates.index(tuning.search(candidates, lambda _, choices: outcome_of(choices | {"seed": seed}))[0])

    outcome_of(candidates[0] | {"epochs": 2})  # loads the kernels
    return _Library(_timed(train), search, candidates, ["gnn-numba"])


def _pyg(experiment: Experiment, given: Choices, trials: int) -> _Library:
    from gnn_numba.experiments.ours.peers import in_pyg

    candidates = in_pyg.candidates(experiment.per_graph, wide=experiment.shape.overfits)[:trials]
    rule = experiment.choices(given)
    train = _timed(lambda candidate, seed: in_pyg.train(experiment, candidates[candidate], seed, rule))

    def search(seed: int) -> int:
        rows = experiment.split.validation
        return int(np.argmax([_is_right(experiment, train(k, seed))[rows].mean() for k in range(len(candidates))]))

    return _Library(train, search, candidates, [each["model"] for each in candidates[:2]])


def _baselines(experiment: Experiment, given: Choices, trials: int) -> _Library:
    """The largest class, our output network without arcs, and for graphs a logistic regression on log size."""
    y, split = _codes(experiment), experiment.split
    names = BASELINES if experiment.per_graph else BASELINES[:2]

    def train(candidate: int, seed: int) -> np.ndarray:
        if names[candidate] == LARGEST_CLASS:
            return np.tile(np.bincount(y[split.train], minlength=y.max() + 1), (len(y), 1))
        if names[candidate] == NO_ARCS:
            options, settings = recipes.applied(experiment.choices(given | {"seed": seed}))
            return _logits(experiment, experiment.train(settings, arcs=False, options=options), arcs=False)
        sizes = Graph([], np.log(np.bincount(experiment.graph.graph_index)))
        model = GNN(state_dim=1, hidden=(), output_hidden=(), seed=seed)
        model.fit(sizes, y, split.train, progress=False)
        return np.log(model.predict_proba(sizes))

    return _Library(_timed(train), None, [{} for _ in names], list(names))


_LIBRARIES = {"PyG": _pyg, "gnn-numba": _gnn_numba, "baselines": _baselines}


def _codes(experiment: Experiment) -> np.ndarray:
    return np.unique(experiment.y, return_inverse=True)[1]


def _is_right(experiment: Experiment, trained: _Trained) -> np.ndarray:
    return trained.logits.argmax(1) == _codes(experiment)


def _auc(logits: np.ndarray, y: np.ndarray) -> float:
    """In percent, for two classes."""
    if logits.shape[1] != 2 or y.min() == y.max():
        return np.nan
    return 100 * mannwhitneyu(*(np.diff(logits)[y == k, 0] for k in (1, 0))).statistic / np.prod(np.bincount(y))


def _rows_of(experiment: Experiment, models: _Library, candidate: int, split: int | None, seeds: int) -> Rows:
    """A row for one of several splits or, if `split` is None, for each seed and each tenth of the test rows.

    Each of several splits has a seed of its own. Their `overlap` is a split's test rows ÷ its other rows.
    """
    validation, test = experiment.split.validation, experiment.split.test
    overlap = 0.0 if split is None else test.sum() / (experiment.split.train | validation).sum()
    rows = []
    for seed in range(seeds) if split is None else [split]:
        trained = models.train(candidate, seed)
        is_right = _is_right(experiment, trained)
        run = {"seed": seed, "choices": str(models.candidates[candidate]), "seconds": trained.seconds}
        run |= {"validation_accuracy": 100 * is_right[validation].mean(), "overlap": overlap}
        run["test_auc"] = _auc(trained.logits[test], _codes(experiment)[test])
        parts = {k: is_right[test][k::PARTS] for k in range(PARTS)} if split is None else {split: is_right[test]}
        rows += [run | {"part": k, "test_accuracy": 100 * part.mean()} for k, part in parts.items()]
    return rows


def measure(path: Path, library: str, extent: Extent) -> Rows:
    """The stock models on every split, and then the model that the library's search chooses."""
    warnings.simplefilter("ignore")
    dataset, splits = read(path), splits_of(path)
    given = {"epochs": extent.epochs} if extent.epochs else {}
    rows: Rows = []
    chosen = 0
    for k, split in enumerate(splits[: extent.splits]):
        experiment = Experiment(dataset, dataset.targets()[0], split, Options())
        models = _LIBRARIES[library](experiment, given, extent.trials)
        number = k if len(splits) > 1 else None
        for candidate, name in enumerate(models.stock_names):
            found = _rows_of(experiment, models, candidate, number, extent.seeds)
            memory = {"bytes": peak_resident_bytes()} if k == 0 else {}  # before any search has raised it
            rows += [row | {"model": name} | memory for row in found]
        if models.search is None:
            continue
        tuned: Choices = {"model": f"{library}, tuned", "trials": len(models.candidates)}
        if k == 0 or dataset.structure.num_nodes < SEARCHED_ONCE:
            done_already = sum(models.train(stock, k).seconds for stock in range(2)) if library == "PyG" else 0.0
            start = time.process_time()
            chosen = models.search(k)
            tuned["search_seconds"] = time.process_time() - start + done_already
        rows += [row | tuned for row in _rows_of(experiment, models, chosen, number, extent.seeds)]
    return [{"data": path.stem.removesuffix("-10"), "library": library} | row for row in rows]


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
    extent = run.pick(Extent(2, 1, 2, 5), Extent(2, 1, 2, None), Extent(PARTS, 5, TRIALS, None))
    libraries = _LIBRARIES if installed() else ()
    return [Step(measure, (path, library, extent), apart=True) for path in files(run.data) for library in libraries]


if __name__ == "__main__":
    main("benchmarks")
