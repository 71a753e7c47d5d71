"""`gnn-numba info`: what was read, and every decision that the reader took."""

from argparse import Namespace

import numpy as np

from gnn_numba import Dataset, InputError
from gnn_numba.data.labels import PARTS
from gnn_numba.options import Options
from gnn_numba.training.evaluation import Experiment

from .common import dataset_of, emit
from .flags import as_flags

_LISTED = 50
"""The most labels, or notes, that are printed."""


def describe_targets(dataset: Dataset, task: str | None = None) -> str:
    """One line on the target columns: how many rows have a value, and the first ten classes with their counts."""
    if not dataset.target_columns:
        return "none"
    try:
        y, known = dataset.targets(task)
    except InputError as error:
        return str(error)
    if y.dtype.kind == "f":
        what = "regression"
    else:
        classes, counts = np.unique(np.asarray(y)[known], return_counts=True)
        listed = [f"{name} ({count:,})" for name, count in zip(classes[:10], counts[:10], strict=True)]
        what = f"{len(classes)} classes: {', '.join(listed)}"
    names = ", ".join(repr(column.name) for column in dataset.target_columns)
    rows = "graphs" if dataset.per_graph else "nodes"
    return f"{names} on {known.sum():,} of {len(y):,} {rows}; {what}"


def _describe_split(split: np.ndarray | None) -> str:
    if split is None:
        return "none"
    return ", ".join(f"{name} {(split == k).sum():,}" for k, name in enumerate(PARTS))


def _describe_training(dataset: Dataset) -> dict[str, str]:
    """What a plain `train` would do, and why."""
    if not dataset.target_columns:
        return {}
    try:
        experiment = Experiment.usual(dataset, Options())
    except InputError as error:
        return {"training": f"not possible: {error}"}
    added = ". The last label is added: the size of the node's graph" if experiment.encoding.graph_size else ""
    return {"training": experiment.shape.rule() + added, "flags": as_flags(experiment.choices({}))}


def _list_lines(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    lines = [f"{title}:", *(f"  {item}" for item in items[:_LISTED])]
    if len(items) > _LISTED:
        lines.append(f"  and {len(items) - _LISTED:,} more, which --json lists")
    return lines


def run(args: Namespace) -> None:
    dataset = dataset_of(args)
    encoding = dataset.fit_encoding()
    split = _describe_split(dataset.split)
    encoding.check(dataset)
    counts = dataset.counts() | {"node_label_dim": encoding.node_label_dim, "arc_label_dim": encoding.arc_label_dim}
    details = {"targets": describe_targets(dataset), "split": split}
    details |= _describe_training(dataset)
    lists = {"labels": [str(feature) for feature in encoding.features], "notes": list(dataset.notes)}

    lines = [f"{name:<16}{value:,}" for name, value in counts.items()]
    lines += [f"{name:<16}{text}" for name, text in details.items()]
    for title, items in lists.items():
        lines += _list_lines(title, items)
    emit(args, counts | details | lists, "\n".join(lines))
