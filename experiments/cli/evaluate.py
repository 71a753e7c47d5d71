"""`gnn-numba evaluate`: the scores of a saved model on data with targets, as text that `train` prints too."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba import GNN, Dataset, InputError
from gnn_numba.data.labels import NO_PART, PARTS
from gnn_numba.model import snapshot_of
from gnn_numba.training import metrics, prediction
from gnn_numba.training.problem import targets_in

from . import common

_PERCENTAGES = ("accuracy", "recall")
_MOST_CLASSES = 20
"""A confusion matrix of more classes is too wide to print."""


def shown(name: str, value: float | None) -> str:
    """The score of this name as text."""
    if value is None or pd.isna(value):
        return "none"
    return f"{value:.2%}" if any(word in name for word in _PERCENTAGES) else f"{value:.4g}"


def aligned(lines: Mapping[str, str]) -> str:
    """A line for each name, with the texts in one column."""
    return "\n".join(f"{name:<21} {text}" for name, text in lines.items())


def by_class(scores: Mapping[str, Any]) -> str:
    """The confusion matrix with each class's recall, or for many classes the lowest recalls."""
    recall = scores["recall"]
    names = scores["classes"]
    if len(names) > _MOST_CLASSES:
        lowest = sorted(recall, key=recall.get)[:10]
        return "lowest recalls: " + ", ".join(f"{name[:30]} {recall[name]:.0%}" for name in lowest)
    short = [name[:20] for name in names]
    table = pd.DataFrame(scores["confusion"], short, pd.Index(short, name="true \\ predicted"))
    table.insert(len(names), "recall", [shown("recall", recall.get(name)) for name in names], allow_duplicates=True)
    return table.to_string()


_TEST = PARTS.index("test")


def _targets(model: GNN, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The targets and the mask of the known ones. They must be of the shape that the model predicts."""
    head = snapshot_of(model).head
    y, known = targets_in(dataset, snapshot_of(model))
    if dataset.per_graph and model.options.readout is None:
        raise InputError("the targets belong to graphs, but the model predicts for nodes")
    if not dataset.per_graph and model.options.readout is not None:
        raise InputError("the targets belong to nodes, but the model predicts for graphs")
    if head and head.classes is None and y.size != len(y) * head.outputs:
        raise InputError(f"the data has {y.size // len(y)} target(s), but the model {head.outputs}: see --target")
    return y if y.ndim > 1 else np.ma.getdata(y), known


def _rows(dataset: Dataset, known: np.ndarray, seen: np.ndarray, part: str | None) -> tuple[str, np.ndarray]:
    """The name of the part to score, and the mask of its rows. `seen` is each row's part in the model's training."""
    if not known.any():
        raise InputError("no row has a target")
    own = dataset.split if dataset.split is not None and (dataset.split != NO_PART).any() else None
    is_new = seen == NO_PART
    if own is None and part not in (None, "all") and is_new.all():
        raise InputError(f"--part {part} needs a split, and this data has none, nor was the model trained on it")
    split = np.where(is_new, NO_PART if is_new.all() else _TEST, seen) if own is None else own
    if own is not None and (seen == _TEST).any():  # the model may have been trained on another of the data's splits
        split = np.where(is_new, own, seen)
    part = part or ("test" if (known & (split == _TEST)).any() else "all")
    if part == "all":
        return part, known
    rows = known & (split == PARTS.index(part))
    if not rows.any():
        raise InputError(f"no row of the {part} part has a target")
    leaked = rows & ~is_new & (seen < split)
    if leaked[rows].all():
        raise InputError(
            f"the model was trained on the whole {part} part, so it has no honest score there. Train it on the data's "
            "own split, as train and fit(dataset) do, or use --part all"
        )
    if leaked.any():
        dataset.notes.warn(f"{leaked.sum():,} row(s) of the {part} part were used in training, and are left out")
    return part, rows & ~leaked


def _summary(part: str, rows: int, trained: int | None, scores: dict[str, Any]) -> str:
    which = "all" if part == "all" else f"the {part} part"
    if trained is None:
        which += ". The model has no record of the rows that it was trained on"
    elif trained and part == "all":
        which += f", of which {trained:,} were used in training"
    lines = {"rows": f"{rows:,}: {which}"}
    for name, value in scores.items():
        if name not in ("recall", "classes", "confusion"):
            lines[name] = shown(name, value)
    return aligned(lines)


def run(args: Namespace) -> None:
    model = common.saved_model(args, "backend")
    if model.encoding and not args.target and model.encoding.targets != ["y"]:
        args.target = model.encoding.targets
    model, dataset, graph = common.model_and_data(args, model)
    y, known = _targets(model, dataset)
    record = snapshot_of(model).seen
    seen = record.parts_of_rows(graph, dataset.per_graph, y, known) if record else np.full(len(known), NO_PART)
    part, rows = _rows(dataset, known, seen, args.part)
    trained = None if record is None else int((rows & (seen != NO_PART) & (seen != _TEST)).sum())
    head, outputs = prediction.outputs(snapshot_of(model), graph)
    scores = metrics.scores(head, outputs[rows], y[rows])
    count = int(rows.sum())
    text = _summary(part, count, trained, scores)
    if head.classes is not None:
        text += f"\n\n{by_class(scores)}"
        unseen = scores["classes"][len(head.classes) :]
        if unseen:
            dataset.notes.warn(f"the model never saw the class(es) {', '.join(unseen[:10])}, whose rows count as wrong")
    common.show_notes(args, dataset)
    common.emit(args, {"part": part, "rows": count, "trained_rows": trained} | scores, text)
