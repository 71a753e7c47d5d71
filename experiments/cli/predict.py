"""`gnn-numba predict`: the predictions of a saved model, as a table."""

import sys
from argparse import Namespace

import pandas as pd

from gnn_numba import GNN, Graph, storage
from gnn_numba.model import snapshot_of
from gnn_numba.training import prediction

from . import table_files
from .common import (
    emit,
    id_frame,
    model_and_data,
    note,
    saved_model,
    show_notes,
    spreadsheet_text,
)


def _predictions(model: GNN, graph: Graph) -> pd.DataFrame:
    """A column for each predicted value, and one for the probability of each class."""
    head, outputs = prediction.outputs(snapshot_of(model), graph)
    predicted = head.decode(outputs).reshape(len(outputs), -1)
    if predicted.shape[1] == 1:
        columns = {"prediction": predicted[:, 0]}
    else:
        columns = {f"prediction_{k}": column for k, column in enumerate(predicted.T)}
    if head.classes is not None:
        for name, column in zip(head.classes.tolist(), head.probabilities(outputs).T, strict=True):
            columns[f"p_{name}"] = column
    return pd.DataFrame(columns)


def run(args: Namespace) -> None:
    model = saved_model(args, "backend")
    if args.out:
        storage.check_writable(args.out)
    model, dataset, graph = model_and_data(args, model)
    if args.out:
        table_files.check_replaceable(args.out, dataset, "a table of predictions", r'"?(id|graph)"?,"?prediction')
    show_notes(args, dataset)
    predictions = _predictions(model, graph)
    table = id_frame(dataset, per_graph=model.options.readout is not None).join(predictions)
    if args.out:
        table_files.write(args.out, table)
        note(args, f"wrote {len(table):,} predictions to {args.out}")
    if args.json:
        emit(args, {"predictions": table.to_dict("records")}, "")
    elif not args.out:
        sys.stdout.write(spreadsheet_text(table))
