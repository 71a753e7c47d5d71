"""`gnn-numba info`"""

from argparse import Namespace

import numpy as np

from experiments.cli.common import dataset_of, emit
from gnn_numba import Dataset
from gnn_numba.data.dataset import PARTS


def describe_targets(dataset: Dataset, task: str | None = None) -> str:
    if not dataset.target_columns:
        return "none"
    (y, known), names = dataset.targets(task), ", ".join(repr(column.name) for column in dataset.target_columns)
    what = "regression"
    if y.dtype.kind != "f":
        classes, counts = np.unique(y[known], return_counts=True)
        what = f"{len(classes)} classes: " + ", ".join(
            f"{name} ({count:,})" for name, count in zip(classes[:10], counts, strict=False)
        )
    return f"{names} on {known.sum():,} of {len(y):,} {'graphs' if dataset.per_graph else 'nodes'}; {what}"


def run(args: Namespace) -> None:
    dataset = dataset_of(args)
    encoding, split = dataset.fit_encoding(), dataset.split
    encoding.check(dataset)
    counts = dataset.counts() | {"node_label_dim": encoding.node_label_dim, "arc_label_dim": encoding.arc_label_dim}
    parts = "none" if split is None else ", ".join(f"{name} {(split == k).sum():,}" for k, name in enumerate(PARTS))
    details = {"targets": describe_targets(dataset), "split": parts}
    lists = {"labels": list(map(str, encoding.features)), "notes": list(dataset.notes)}
    lines = [f"{name:<16}{value:,}" for name, value in counts.items()] + [
        f"{name:<16}{text}" for name, text in details.items()
    ]
    lines += [f"{name}:\n  " + "\n  ".join(items) for name, items in lists.items() if items]
    emit(args, counts | details | lists, "\n".join(lines))
