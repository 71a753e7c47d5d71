"""The arguments of the `gnn-numba` command."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import gnn_numba
from experiments.runner import NAMES
from gnn_numba import InputError
from gnn_numba.options import CHOICES, Options
from gnn_numba.training.optimizers import OPTIMIZERS

_MODEL_HELP = {
    "kind": "the state equation",
    "state_dim": "the state size s",
    "hidden": "hidden layers of the transition network, such as 16 or 16,8 or none",
    "output_hidden": "hidden layers of the output network",
    "state_activation": "the last layer of the transition network",
    "aggregation": "how the nonlinear model joins a node's arcs",
    "task": "by default, classes for text or whole numbers",
    "mu": "the contraction constant, between 0 and 1",
    "penalty_weight": "the weight β of the contraction penalty",
    "max_neighbours": "slots of the positional model; by default the largest in-degree",
    "readout": "how a graph's output is formed; mean where the targets are on graphs",
    "tol": "the relative change at which both loops stop",
    "max_iter": "the step limit of both loops",
    "dtype": "the precision",
    "schedule": "table does the paper's arithmetic; factored does less for the same result",
    "backend": "where the kernels run",
    "seed": "for the initial weights and the split",
    "loss": "by default cross_entropy for classes, and squared for values",
    "solver": "how the loops reach their fixed points; plain is the paper's iteration",
    "outputs": "the number of outputs, where no targets show it",
}
# A keyword that stands as a word of its own (so not in a path), with its value if it has one.
_KEYWORDS = re.compile(
    rf"(?<![^\s(])({'|'.join(_MODEL_HELP)}|learning_rate|weight_decay|validate_every|node_label_dim)"
    r"(?:=('\w+'|\([\d, ]*\)|[\d.]*\d(?:e[+-]?\d+)?))?(?=[,.;:)]*(?:\s|$))"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _spelling(option: str, text: str) -> str:
    """The choice that the text names, with hyphens or underscores."""
    return next((each for each in CHOICES[option] if each and each.replace("-", "_") == text.replace("-", "_")), text)


def _layers(text: str) -> tuple[int, ...]:
    try:
        return (
            ()
            if text.lower() in ("", "0", "none")
            else tuple(int(size) for size in re.split(r"[ ,]+", text.strip(" ,()")))
        )
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of layer sizes, such as 16 or 16,8 or none") from None


def _add_model_flags(
    parser: argparse.ArgumentParser, names: Sequence[str] = tuple(_MODEL_HELP), **defaults: object
) -> None:
    group, usual = parser.add_argument_group("model"), asdict(Options()) | defaults
    for name in names:
        how: dict[str, Any] = {
            "type": int if getattr(Options, name) is None else type(getattr(Options, name)),
            "metavar": "N",
        }
        if name in CHOICES:
            how = {"choices": [value for value in CHOICES[name] if value], "type": partial(_spelling, name)}
        elif name.endswith("hidden"):
            how = {"type": _layers, "metavar": "SIZES"}
        shown = ",".join(map(str, getattr(Options, name))) if name.endswith("hidden") else usual[name]
        text = _MODEL_HELP[name] + (f" (default: {shown})" if shown is not None else "")
        group.add_argument(f"--{name.replace('_', '-')}", default=usual[name], help=text, **how)


def _add_data_flags(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="?" if optional else None,
        help="a CSV or TU folder, an edge list, Matrix Market or GraphML",
    )
    group = parser.add_argument_group("data")
    group.add_argument("--undirected", action="store_true", help="add the missing reverse of each arc")
    for name, text in (
        ("target", "the column to predict, in place of y"),
        ("ignore", "leave a column out"),
        ("categorical", "treat a column's numbers as names"),
    ):
        group.add_argument(f"--{name}", action="append", default=[], metavar="COLUMN", help=f"{text}; may be repeated")
    group.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (. or ,) where it is ambiguous"
    )
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether an edge list has a header, where that is ambiguous",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_training_flags(train: argparse.ArgumentParser) -> None:
    group = train.add_argument_group("training")
    group.add_argument(
        "--out",
        type=Path,
        metavar="MODEL",
        help="save the model here, with its history, split and checkpoint beside it",
    )
    group.add_argument("--folds", type=int, metavar="K", help="score by K-fold cross-validation")
    group.add_argument("--optimizer", choices=OPTIMIZERS, default="rprop", help="(default: rprop)")
    group.add_argument("--learning-rate", type=float, metavar="X", help="by default, the optimiser's own")
    for name, default, text in (
        ("epochs", 3000, "train for at most this long"),
        ("patience", 1000, "stop after this many epochs without a better validation loss; 0 never stops"),
        ("validate-every", 10, "epochs between validations"),
        ("weight-decay", 0.1, "λ, which adds λw to the gradient of the summed loss"),
    ):
        group.add_argument(
            f"--{name}", type=type(default), default=default, metavar="N", help=f"{text} (default: {default})"
        )
    group.add_argument("--resume", action="store_true", help="go on from the checkpoint of the same command")
    group.add_argument(
        "--mpi", action="store_true", help="under mpiexec: share the graphs, or the folds, among the ranks"
    )


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="gnn-numba", description="The fixed-point graph neural network of Scarselli et al. (2009).")
    top.add_argument("--version", action="version", version=gnn_numba.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    _add_data_flags(command("info", "Say what was read, and every decision taken."))

    train = command("train", "Train a model, score it beside a baseline, and save it.")
    _add_data_flags(train)
    _add_training_flags(train)
    _add_model_flags(train)

    predict = command("predict", "Predict with a saved model.")
    predict.add_argument("model", metavar="MODEL", type=Path, help="a file from train --out")
    _add_data_flags(predict)
    predict.add_argument("--out", type=Path, metavar="CSV", help="write here instead of to standard output")
    _add_model_flags(predict, ("backend", "tol", "max_iter"), tol=None, max_iter=None)

    profile = command("profile", "Fill in Table 5.2 with figures measured on a graph.")
    _add_data_flags(profile)
    profile.add_argument("--epochs", type=int, default=3, metavar="N", help="(default: 3)")
    profile.add_argument("--out", type=Path, metavar="DIR", help="write a one-page report here")
    _add_model_flags(profile, schedule="table")

    estimate = command("estimate", "Predict an epoch's flops, memory and seconds without training.")
    _add_data_flags(estimate, optional=True)
    for name in ("nodes", "arcs", "node-label-dim", "arc-label-dim"):
        estimate.add_argument(f"--{name}", type=int, metavar="N", help="in place of DATA")
    for name in ("itf", "itb"):
        estimate.add_argument(f"--{name}", type=int, metavar="N", help="steps of the loop (default: 10)")
    estimate.add_argument("--recalibrate", action="store_true", help="time this machine again")
    _add_model_flags(estimate)

    reproduce = command("reproduce", "Run the experiments and write the report.")
    reproduce.add_argument("--full", action="store_true", help="the full sizes and the paper's protocol")
    reproduce.add_argument(
        "--only", action="append", choices=NAMES, metavar="NAME", help=f"one of {', '.join(NAMES)}; may be repeated"
    )
    reproduce.add_argument(
        "--out", type=Path, default=Path("reports/latest"), metavar="DIR", help="(default: reports/latest)"
    )
    reproduce.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds the Mutagenesis folders")
    reproduce.add_argument(
        "--rebuild", action="store_true", help="only write the report again from the CSV files in --out"
    )
    reproduce.add_argument(
        "--backend", choices=("cpu", "cuda"), default="cpu", help="for the size sweeps and the peers"
    )
    reproduce.add_argument("--mpi", action="store_true", help="under mpiexec: spread the untimed runs over the ranks")
    return top


def join_layers(argv: Sequence[str]) -> list[str]:
    """Let `--hidden 16 8` mean `--hidden 16,8`."""
    joined: list[str] = []
    for word in argv:
        if word.isdigit() and len(joined) > 1 and joined[-2] in ("--hidden", "--output-hidden"):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def in_flags(message: object) -> str:
    """A message of the library, with its keywords spelt as flags."""

    def flag(match: re.Match[str]) -> str:
        if match[2] is None:
            return f"--{match[1].replace('_', '-')}" if "_" in match[1] else match[0]
        value = match[2].strip("'(,)").replace(" ", "") or "none"
        return f"--{match[1].replace('_', '-')} {value}"

    return _KEYWORDS.sub(flag, str(message))
