"""`gnn-numba estimate`"""

from argparse import Namespace
from dataclasses import asdict, replace

import numpy as np

from experiments.cli import common
from gnn_numba import GNN, InputError
from gnn_numba._memory import available_bytes, readable
from gnn_numba.training.evaluation import options_for
from instrumentation import estimate


def run(args: Namespace) -> None:
    options, graph, outputs = common.options_of(args), None, args.outputs
    sizes = {name: getattr(args, name) for name in ("nodes", "arcs", "node_label_dim", "arc_label_dim")}
    if (args.data is None and None in list(sizes.values())[:3]) or (
        args.data and any(size is not None for size in sizes.values())
    ):
        raise InputError("give either DATA, or all of --nodes, --arcs and --node-label-dim")
    if args.data:
        dataset = common.dataset_of(args)
        options, graph = options_for(dataset, options), dataset.graph()
        if dataset.target_columns and outputs is None:
            y, known = dataset.targets(options.task)
            outputs = y.size // len(y)
            if y.dtype.kind != "f":
                classes, options = len(np.unique(y[known])), replace(options, task="classification")
                outputs = classes if classes > 2 else 1
        common.show_notes(args, dataset)
    more = {"itf": args.itf, "itb": args.itb, "recalibrate": args.recalibrate}
    found = estimate(GNN(**asdict(options)), graph, outputs=1 if outputs is None else outputs, **sizes, **more)
    slots = f", {found.max_neighbours} slots a node" if found.max_neighbours else ""
    text = (
        f"flops per epoch    {found.flops_per_epoch:.3g}\nseconds per epoch  {found.seconds_per_epoch:.3g}\npeak "
        f"memory        {readable(found.peak_bytes)}, plus about 250 MB for Python ({readable(available_bytes())} is "
        f"free)\nassumed            it_f = {found.itf}, it_b = {found.itb} (--itf, --itb), t_R = 0, {found.schedule} "
        f"schedule{slots}, no validation"
    )
    common.emit(args, asdict(found), text)
