"""`gnn-numba predict`"""

import sys
from argparse import Namespace

import pandas as pd

from experiments.cli.common import check_writable, dataset_of, emit, id_frame, note, show_notes, spreadsheet_text
from gnn_numba import InputError, load
from gnn_numba.data import storage
from gnn_numba.model import snapshot_of
from gnn_numba.training import passes


def run(args: Namespace) -> None:
    changes = {name: value for name in ("backend", "tol", "max_iter") if (value := getattr(args, name)) is not None}
    model = load(args.model, **changes)
    if model.encoding is None:
        raise InputError(
            f"{args.model} has no column encoding, because it was trained on arrays. Predict from Python, or set "
            "model.encoding = dataset.fit_encoding() before saving"
        )
    if args.out:
        check_writable(args.out, args.data, args.model)
    args.undirected |= model.encoding.undirected
    args.decimal = args.decimal or model.encoding.decimal
    dataset = dataset_of(args)
    graph = dataset.graph(model.encoding)
    show_notes(args, dataset)
    head, outputs = passes.outputs(snapshot_of(model), graph)
    table, predicted = (
        id_frame(dataset, model.options.readout is not None),
        head.decode(outputs).reshape(len(outputs), -1),
    )
    for k, column in enumerate(predicted.T):
        table["prediction" if predicted.shape[1] == 1 else f"prediction_{k}"] = column
    if head.classes is not None:
        probabilities = zip(head.classes.tolist(), head.probabilities(outputs).T, strict=True)
        table = table.join(pd.DataFrame({f"p_{name}": column for name, column in probabilities}))
    if args.out:
        with storage.replacing(args.out) as file:
            file.write(spreadsheet_text(table).encode())
        note(args, f"wrote {len(table):,} predictions to {args.out}")
    if args.json:
        emit(args, {"predictions": table.to_dict("records")}, "")
    elif not args.out:
        sys.stdout.write(spreadsheet_text(table))
