"""How each instruction's cost grows with any size or option."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import GNN, ConvergenceWarning, Dataset, Graph, InputError, storage
from gnn_numba._arrays import as_array
from gnn_numba._display import Shown
from gnn_numba.engine.instructions import TABLE
from gnn_numba.errors import whole
from gnn_numba.kernels.progress import Bar
from gnn_numba.model import snapshot_of
from gnn_numba.training.problem import Problem, graph_for
from gnn_numba.training.snapshot import Snapshot

from .. import fits
from ..asymptotics.verdicts import COLUMNS, as_text, judge
from ..counter.cache import Cache, checked_cache
from ..formulas.bounds import far_above_their_bounds
from ..pages.folders import Rows, StepStore, check_report_folder, write_csv
from . import points
from .points import GraphShape, Method, OwnData, Point
from .scores import Scoring

FIXED_STEPS = 10
"""The steps of each loop in a sweep that is given no model."""
_NO_SIZES = ("tol", "mu", "penalty_weight", "dropout")
"""Numbers that can be varied, but that do not grow."""


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult(Shown):
    """What `sweep` measured. Printed, it shows the verdicts and the exponents, or any scores.

    Attributes:
        table: A row for each point, repeat, epoch and instruction. It has a column for each varied name, `repeat`,
            the columns of `profile`, and each point's N, E, M and C.
        exponents: A row for each fit of cost ∝ size^k. Its columns are `instruction`, `variable`, `measure` (flops,
            bytes, seconds or memory_bytes), `exponent`, the 95% interval `low` to `high`, `bound_exponent` (that of
            the cell of Table 5.2), and the values of the other variables. It is empty if no size was varied.
        variables: The varied names.
        scores: Under `score`, a row for each point. It has each varied name, `validation_score` and `test_score` (the
            accuracy or the RMSE, as `measure` says), the counted `inference_flops` on the whole data and
            `training_flops` of the whole run, the closed form of `peak_bytes`, and the `seconds` of training or else
            of the prediction. `pareto` marks the points that no other beats in both validation score and inference
            flops, and `warned` those with a `ConvergenceWarning`.
        verdicts: A row for each cell of Table 5.2 that had work, as `complexity` gives them, on the flops.

    Examples:
        >>> from gnn_numba.instrumentation import sweep
        >>> result = sweep({"nodes": [20, 40, 80]})
        >>> result.variables
        ('nodes',)
        >>> result.table.query("instruction == 'transition'")[["N", "E"]].to_numpy().tolist()
        [[20, 80], [40, 160], [80, 320]]
    """

    table: pd.DataFrame
    exponents: pd.DataFrame
    variables: tuple[str, ...]
    scores: pd.DataFrame | None = None
    verdicts: pd.DataFrame | None = None

    def _facts(self) -> dict[str, str]:
        facts = {name: ", ".join(map(str, self.table[name].unique())) for name in self.variables}
        if self.scores is None and self.verdicts is not None:
            for row in as_text(self.verdicts).itertuples(index=False):
                instruction, bound, ratio, _, verdict = row
                facts[f"{instruction} ÷ {bound}"] = f"{ratio}: {verdict}"
            if notes := far_above_their_bounds(self.table):
                facts["far above"] = " ".join(notes)
        return facts

    def _table(self) -> pd.DataFrame:
        if self.scores is not None:
            return self.scores
        if self.exponents.empty:
            return fits.whole_epochs(self.table, self.variables).drop(columns="instruction")
        return fits.exponent_texts(self.exponents)


def _verdicts(table: pd.DataFrame, point: Point) -> pd.DataFrame:
    """The verdict on each cell of Table 5.2. `point` is any of the sweep's."""
    sizes = {name: fits.sizes_of(table, name) for name in point.values if name not in _NO_SIZES}
    sizes = {name: values for name, values in sizes.items() if values is not None}
    rows = table.assign(**sizes, kind=table.get("kind", point.model.options.kind))
    rows = rows[rows["bound"] > 0]
    cells = [TABLE[name].cells[kind].text for name, kind in zip(rows["instruction"], rows["kind"], strict=True)]
    verdicts = []
    for names, cell in rows.assign(cell=cells).groupby(["instruction", "cell"], sort=False):
        sums = cell.groupby(list(point.values), dropna=False)[["flops", "bound"]].sum().reset_index()
        verdicts.append((*names, *judge(sums[list(point.values)], sizes, sums["flops"], sums["bound"])))
    return pd.DataFrame(verdicts, columns=COLUMNS)


def _default_model(vary: object) -> GNN:
    if isinstance(vary, Mapping) and "tol" in vary:  # a tolerance matters only where the loops may converge
        return GNN(schedule="table")
    return GNN(schedule="table", tol=0, max_iter=FIXED_STEPS)


def _own_data(
    model: Snapshot, given: Graph | Dataset, y: ArrayLike | None, train: ArrayLike | None
) -> tuple[Snapshot, OwnData]:
    """The user's data, and the model with the classes of all of that data, since a part of it may lack some."""
    graph = graph_for(model, given)
    if y is None:
        return model, OwnData(graph)
    problem = Problem.supervised(model, graph, y, train)
    targets = as_array("y", y, may_be_masked=True)
    if train is not None and np.ndim(train) == 2:  # a mask of the cells
        targets = np.ma.masked_where(~np.reshape(train, targets.shape), targets)
    is_training = np.isin(np.arange(len(targets)), problem.targets[0].rows)
    return replace(model, head=model.head or problem.head), OwnData(graph, targets, is_training)


@dataclass(frozen=True)
class _Measuring:
    """Goes through the points of a sweep. One that the store holds is not measured again, unless `fresh`."""

    store: StepStore | None
    fresh: bool
    progress: bool | None

    def rows(self, plan: list[Point], unit: str, measure: Callable[[Point], Rows], keys: list[object]) -> Rows:
        """The rows of every point. Each is stored under the `unit` and its key."""
        store, progress = self.store, self.progress
        stored = [None if store is None or self.fresh else store.load(unit, key) for key in keys]
        kept = len(plan) - stored.count(None)
        if kept and progress is not False:
            print(f"{kept} of {len(plan)} {unit}s are kept from an earlier run", file=sys.stderr)
        on_terminal = sys.stderr.isatty()
        show_bar = on_terminal and progress is not False
        all_rows: Rows = []
        with Bar(total=len(plan), initial=kept, unit=unit, leave=False, disable=not show_bar) as bar:
            for k, point in enumerate(plan):
                rows = stored[k]
                if rows is None:
                    rows = measure(point)
                    if store is not None:
                        store.save(unit, keys[k], rows)
                    bar.update()
                    if progress and not on_terminal:
                        values = ", ".join(f"{name} = {value}" for name, value in point.values.items())
                        print(f"{unit} {k + 1} of {len(plan)}: {values}", file=sys.stderr)
                all_rows += rows
        return all_rows

    def result(self, plan: list[Point], scoring: Scoring | None) -> SweepResult:
        """Profile every point, and then score it if there is a `scoring`."""
        variables = tuple(plan[0].values)
        with warnings.catch_warnings():
            if scoring is not None:  # whose column `warned` tells of these
                warnings.simplefilter("ignore", ConvergenceWarning)
            table = pd.DataFrame(self.rows(plan, "point", points.measure, list(plan)))
        scores = None
        if scoring is not None:
            scores = scoring.table(self.rows(plan, "score", scoring.rows, list(map(scoring.key, plan))), variables)
        return SweepResult(table, fits.exponents(table, variables), variables, scores, _verdicts(table, plan[0]))


def sweep(
    vary: Mapping[str, Iterable[object]],
    model: GNN | None = None,
    graph: Graph | Dataset | None = None,
    y: ArrayLike | None = None,
    *,
    train: ArrayLike | None = None,
    family: str | None = None,
    nodes: int | None = None,
    arcs: int | None = None,
    degree: float | None = None,
    node_label_dim: int | None = None,
    arc_label_dim: int | None = None,
    epochs: int = 1,
    repeats: int = 1,
    offending: float | None = None,
    inference: bool = False,
    cache: Cache | None = None,
    out: storage.PathLike | None = None,
    fresh: bool = False,
    progress: bool | None = None,
    score: bool | Mapping[str, object] = False,
) -> SweepResult:
    """Profile every combination of the values in `vary`, and fit how each instruction's cost grows.

    Args:
        vary: The values to try, by name. A name is any option of `GNN`, one of the sizes below, `family`, or the
            number of `graphs` of a set.
        model: Gives the other options. By default it has the table schedule and takes 10 steps in each loop, so that
            only the sizes decide the work.
        graph: Your own data, of which smaller sizes take a part.
        y: Its targets, of shape (rows,) or (rows, outputs), with a row for each node, or for each graph under a
            readout. Targets are made up without them, and for a part that has no row to train on.
        train: The rows of `y` to train on, as a mask or as indices.
        family: Without a graph, "random" (the default), "regular", "power-law", "grid" or "geometric".
        nodes, arcs, degree, node_label_dim, arc_label_dim: The sizes that stay fixed. A family has 2,000 nodes with
            2 labels, and 4 arcs for each node.
        epochs: The epochs of training at each point.
        repeats: How often each point is measured, each time on another random graph, or choice of your data's arcs.
        offending: Lower μ until this share of the nodes exceeds it, to give the penalty work.
        inference: Profile `predict` in place of training.
        cache: A hierarchy of caches to simulate at each point, as in `profile`. It adds the measure `memory_bytes`.
        out: A folder for sweep.csv, exponents.csv, verdicts.csv, scores.csv and report.html. Finished points are kept
            there, and are not measured again.
        fresh: Measure the points that `out` has kept, too.
        progress: Show it on standard error. By default, it is shown only on a terminal.
        score: Also train at each point as `gnn-numba train` does, and score the result; a model with weights only
            predicts. `graph` must be a `Dataset`, which gives the targets and the split. A dict fixes options and
            settings of the training, such as `{"epochs": 200}`. Each repeat then has another seed.

    Returns:
        A `SweepResult`, with the measurements in `table`, the fits in `exponents`, and the `verdicts` on Table 5.2.

    Raises:
        InputError: If a name or a value cannot be varied.
        MemoryLimitError: If a point would not fit in memory. Both are raised before anything is measured.

    Examples:
        At a fixed degree, the flops of the transition are linear in the number of nodes.

        >>> from gnn_numba.instrumentation import sweep
        >>> fits = sweep({"nodes": [20, 40, 80]}).exponents
        >>> fit = fits.query("instruction == 'transition' and measure == 'flops'")
        >>> round(fit["exponent"].item(), 2)
        1.0
    """
    scoring = data = None
    if score or isinstance(score, Mapping):
        if y is not None or train is not None:
            raise InputError("score takes its targets and its split from the Dataset, so y and train do not apply")
        fixed = score if isinstance(score, Mapping) else {}
        if isinstance(vary, Mapping) and "readout" in vary:  # as in `train`, a named readout has no label of the size
            fixed = {"readout": "mean", **fixed}
        scoring = Scoring(None if model is None else snapshot_of(model), graph, fixed)
        snapshot, data = scoring.model, scoring.data
        inference = inference or scoring.is_trained
    else:
        snapshot = snapshot_of(_default_model(vary) if model is None else model)
        if graph is not None:
            snapshot, data = _own_data(snapshot, graph, y, train)
        elif y is not None or train is not None:
            raise InputError("y and train go with a graph of your own")
    shape = GraphShape(family, nodes, arcs, degree, node_label_dim, arc_label_dim)
    method = Method(whole("epochs", epochs), offending, inference, checked_cache(cache))
    plan = points.plan(vary, snapshot, shape, method, repeats, data)
    if scoring is not None:
        plan = [scoring.with_recipe(point) for point in plan]
    if out is None:
        return _Measuring(None, fresh, progress).result(plan, scoring)
    from .page import write_sweep_page

    folder = Path(out)
    check_report_folder(folder, "sweep", "instruction", "exponents", "verdicts", "scores")
    folder.mkdir(parents=True, exist_ok=True)
    with storage.reserved(folder):
        result = _Measuring(StepStore(folder, "sweep"), fresh, progress).result(plan, scoring)
        write_csv(folder / "sweep.csv", result.table, None)
        write_csv(folder / "exponents.csv", result.exponents)
        write_csv(folder / "verdicts.csv", result.verdicts)
        if result.scores is not None:
            write_csv(folder / "scores.csv", result.scores, None)
        write_sweep_page(folder, result.table, result.exponents, result.verdicts, plan[0], result.scores)
    return result
