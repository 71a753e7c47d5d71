"""What each point of a sweep achieves for its cost: its score on held-out rows, and the Pareto front."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba import ConvergenceError, ConvergenceWarning, Dataset, Graph, InputError
from gnn_numba._arrays import fingerprint
from gnn_numba.data.labels import PARTS
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.engine.bound_graph import Job
from gnn_numba.errors import option
from gnn_numba.kernels.progress import clock
from gnn_numba.options import NAMES, Options
from gnn_numba.training import metrics, prediction, recipes
from gnn_numba.training.evaluation import Experiment
from gnn_numba.training.fitting import set_up
from gnn_numba.training.loaders import pieces_of
from gnn_numba.training.problem import Problem, graph_for, targets_in
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.trainer import Settings

from ..estimates import peak_bytes
from ..metering import cost_of_prediction
from ..pages.folders import Rows
from .points import SHAPES, OwnData, Point

COLUMNS = ("validation_score", "test_score", "inference_flops", "training_flops", "peak_bytes", "seconds")
_SETTINGS = tuple(each.name for each in fields(Settings))


def on_the_front(costs: Sequence[float], merits: Sequence[float]) -> np.ndarray:
    """A mask of the points that no other beats in cost or in merit without losing in the other. NaN is never on it."""
    cost, merit = np.asarray(costs, float), np.asarray(merits, float)
    is_no_worse = (cost <= cost[:, None]) & (merit >= merit[:, None])
    is_better = (cost < cost[:, None]) | (merit > merit[:, None])
    return ~(is_no_worse & is_better).any(axis=1) & ~np.isnan(cost + merit)


class Scoring:
    """Scores the points of a sweep on one split of a dataset. A model with weights only predicts."""

    def __init__(self, model: Snapshot | None, dataset: object, fixed: Mapping[str, Any]) -> None:
        """`fixed` are options and settings that the rules of `gnn-numba train` must not change."""
        if not isinstance(dataset, Dataset):
            raise InputError(f"{option('score')} needs data with targets, as `read` gives it, to split and to score on")
        unknown = fixed.keys() - {*NAMES, *_SETTINGS}
        if unknown:
            raise InputError(f"score can fix the options of GNN and {', '.join(_SETTINGS)}; got {min(unknown)!r}")
        self.is_trained = model is not None and model.weights is not None
        chosen = asdict(model.options).items() if model else ()
        self.given = {name: value for name, value in chosen if value != getattr(Options, name)} | dict(fixed)
        options, _ = recipes.applied(recipes.implied_by(self.given) | self.given)

        self.y, known = targets_in(dataset, model) if model and model.head else dataset.targets(options.task)
        self.measure = "rmse" if self.y.dtype.kind == "f" and options.task != "classification" else "accuracy"
        self.split = Splitter(dataset, self.y, known, options.seed).single()
        if model is not None and self.is_trained:
            if dataset.per_graph != (model.options.readout is not None):
                raise InputError("the targets and the model's predictions must both be for nodes, or both for graphs")
            self.model = model
            graph = graph_for(model, dataset)
            self.data = OwnData(graph)
            self.split = self._without_trained_rows(model, graph, known)
        else:
            self._experiment = Experiment(dataset, self.y, self.split, options)
            self.model = Snapshot(self._experiment.options)
            self.data = OwnData(self._experiment.graph, self.y, self.split.train)
        if not self.split.validation.any():
            raise InputError("the front is chosen on the validation part, and no rows are left for one")

    def _without_trained_rows(self, model: Snapshot, graph: Graph, known: np.ndarray) -> Split:
        """The model's own split of this data, if it has all three parts. Otherwise ours, less what it has used."""
        if model.seen is None:
            return self.split
        seen = model.seen.parts_of_rows(graph, bool(model.options.readout), self.y, known)
        train, validation, test = (seen == part for part in range(len(PARTS)))
        if validation.any() and test.any():
            return Split(train, validation, test)
        return Split(self.split.train, self.split.validation & ~train, self.split.test & ~(train | validation))

    def with_recipe(self, point: Point) -> Point:
        """The point with the model that is to be trained there, and its settings."""
        sizes = [name for name in SHAPES if getattr(point.shape, name) is not None]
        if sizes:
            raise InputError(f"{option('score')} compares models on the same data, so {sizes[0]} does not apply")
        if self.is_trained:
            return point
        varied = {name: getattr(point.model.options, name) for name in point.values}
        options, settings = recipes.applied(self._experiment.choices(self.given | varied))
        options = replace(self._experiment.completed(options), seed=options.seed + point.repeat)
        return replace(point, model=Snapshot(options), settings=settings)

    def key(self, point: Point) -> object:
        """All that a point's scores depend on."""
        y = np.frombuffer(repr(self.y.tolist()).encode(), np.uint8)
        return point, point.settings, fingerprint(y, *vars(self.split).values())

    def rows(self, point: Point) -> Rows:
        """The point's one row. Few steps are often its purpose, so a column tells of them in place of a warning."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            try:
                row = self._predict(point.model) if point.settings is None else self._train(point, point.settings)
            except ConvergenceError:
                row = dict.fromkeys(COLUMNS, math.nan) | {"warned": True}
        warned = any(each.category is ConvergenceWarning for each in caught)
        return [point.values | {"warned": warned} | row]

    def _predict(self, model: Snapshot) -> dict[str, Any]:
        graph = self.data.graph
        start = clock()
        head, outputs = prediction.outputs(model, graph)
        seconds = clock() - start
        row = {}
        for part in ("validation", "test"):
            rows = getattr(self.split, part)
            score = metrics.scores(head, outputs[rows], self.y[rows])[self.measure] if rows.any() else math.nan
            row[f"{part}_score"] = score
        (job,) = Problem.unsupervised(model, graph, training=False).jobs()
        costs = {"inference_flops": cost_of_prediction(model, graph)[1].flops, "training_flops": math.nan}
        return row | costs | {"peak_bytes": peak_bytes(job), "seconds": seconds}

    def _train(self, point: Point, settings: Settings) -> dict[str, Any]:
        """Train twice to the same weights: once against the clock, and once on the slower kernels that count."""
        options = point.model.options
        start = clock()
        outcome = self._experiment.train(settings, options=options)
        seconds = clock() - start
        on_cpu = replace(options, backend="cpu")
        history = self._experiment.train(settings, options=on_cpu, costs=True).history
        job = replace(self._largest_job(point.model, settings), forward_steps=int(history["itf"].max()))
        return {
            "validation_score": outcome.scores[f"validation_{self.measure}"],
            "test_score": outcome.scores[f"test_{self.measure}"],
            "inference_flops": cost_of_prediction(outcome.model, self.data.graph)[1].flops,
            "training_flops": int(history["flops"].sum()),
            "peak_bytes": peak_bytes(job),
            "seconds": seconds,
        }

    def _largest_job(self, model: Snapshot, settings: Settings) -> Job:
        """The job on the training data, or on its largest batch."""
        problem = set_up(self._experiment.request(model.options, settings, self.data.graph))
        if settings.batch_size is None:
            return problem.jobs()[0]
        return Job.of(problem.architecture, pieces_of(problem, 0).largest_batch(settings.batch_size))

    def table(self, rows: Rows, variables: Sequence[str]) -> pd.DataFrame:
        """A row for each point, with the mean of its repeats, and whether it is on the front."""
        points = pd.DataFrame(rows).astype(dict.fromkeys(COLUMNS, float)).groupby(list(variables), sort=False)
        table = points[list(COLUMNS)].mean().reset_index()
        for name in ("inference_flops", "training_flops", "peak_bytes"):
            if table[name].notna().all():
                table[name] = table[name].round().astype("int64")
        merit = -table["validation_score"] if self.measure == "rmse" else table["validation_score"]
        pareto = on_the_front(table["inference_flops"], merit)
        return table.assign(pareto=pareto, measure=self.measure, warned=points["warned"].any().to_numpy())
