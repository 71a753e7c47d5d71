"""The arguments of the `gnn-numba` command."""

import argparse
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import gnn_numba
from gnn_numba import InputError
from gnn_numba.data.hints import LAYOUTS, MARKS
from gnn_numba.data.labels import PARTS
from gnn_numba.errors import ANY
from gnn_numba.instrumentation.counter import Cache
from gnn_numba.instrumentation.sweeps import FIXED_STEPS
from gnn_numba.instrumentation.sweeps.points import USUAL_DEGREE, USUAL_LABELS, USUAL_NODES
from gnn_numba.instrumentation.workloads import FAMILIES
from gnn_numba.options import CHOICES, KINDS, Options
from gnn_numba.training.optimizers import OPTIMIZERS
from gnn_numba.training.recipes import USUAL

from ..runner import NAMES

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
    "readout": "how a graph's output is formed; by default a mean, in which each node knows its graph's size",
    "tol": "how far a result may be from the fixed point, as a share of its size",
    "max_iter": "cut both loops short after so many steps; by default they take those that they need",
    "dtype": "the precision",
    "schedule": "table does the paper's arithmetic; the others reach the same result sooner",
    "backend": "where the kernels run",
    "seed": "for the initial weights and the split",
    "loss": "by default cross_entropy for classes, and squared for values",
    "solver": "how the loops reach their fixed points; plain is the paper's iteration",
    "outputs": "the number of outputs, where no targets show it",
    "dropout": "the share of the node labels' entries that each epoch of training sets to zero",
    "output_activation": "bounds the outputs of a regression",
    "backward": "implicit is the paper's gradient; unrolled goes back through the steps that were taken",
    "backward_steps": "truncate the implicit gradient after so many steps",
}


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in the arguments like any other, in place of printing the usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Typed(argparse.Action):
    """Stores a model flag, and notes in `typed` that it did not come from a default."""

    def __call__(self, parser: object, namespace: argparse.Namespace, values: object, flag: str | None = None) -> None:
        setattr(namespace, self.dest, values)
        namespace.typed = (*namespace.typed, self.dest)


def _spelling(option: str, text: str) -> str:
    """The choice that the text names, with hyphens or underscores."""
    for choice in CHOICES[option]:
        if choice and choice.replace("-", "_") == text.replace("-", "_"):
            return choice
    return text


def _layers(text: str) -> tuple[int, ...]:
    if text.lower() in ("", "0", "none"):
        return ()
    try:
        return tuple(int(size) for size in re.split(r"[ ,]+", text.strip(" ,()")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of layer sizes, such as 16 or 16,8 or none") from None


def _add_gpu_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", type=int, metavar="N", help="the GPU to use, from 0; MPI ranks take turns by themselves"
    )


def _parsing_of(option: str) -> dict[str, Any]:
    """The arguments of `add_argument` that say how to read an option's value."""
    if option in CHOICES:
        return {"choices": [value for value in CHOICES[option] if value], "type": partial(_spelling, option)}
    if option.endswith("hidden"):
        return {"type": _layers, "metavar": "SIZES"}
    default = getattr(Options, option)
    return {"type": int if default is None else type(default), "metavar": "N"}


def _add_model_flags(
    parser: argparse.ArgumentParser, names: Sequence[str] = tuple(_MODEL_HELP), **defaults: object
) -> None:
    """Add a flag for each of these options of `GNN`. `defaults` replace the options' own."""
    group = parser.add_argument_group("model")
    parser.set_defaults(typed=())
    _add_gpu_flag(parser)
    defaults = asdict(Options()) | defaults
    for name in names:
        default = defaults[name]
        text = _MODEL_HELP[name]
        if default is not None:
            text += f" (default: {_value_text(default)})"
        group.add_argument(
            f"--{name.replace('_', '-')}", action=_Typed, default=default, help=text, **_parsing_of(name)
        )


_ON_COLUMNS = {
    "target": "the column to predict, in place of y",
    "ignore": "leave a column out",
    "keep": "use a column that is left out as a row number, an id, a mask or a drawing attribute",
    "categorical": "treat a column's numbers as names",
    "log": "learn from, or learn, the logarithm of a column that spans decades",
}


_ROLES = {"source": "where the arcs start", "target": "where they end", "id": "the ids in the table of nodes"}


_YES_OR_NO = {
    "header": "whether the table of arcs has a header",
    "nodes-header": "whether the table of nodes has one",
    "comments": "whether # and %% start comments",
    "bipartite": "whether sources and targets are two kinds of nodes, even where their ids are the same",
}


def _add_data_flags(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add DATA, which may be `optional`, the flags on how to read it, and --json."""
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="?" if optional else None,
        help="a table of arcs (text, .xlsx, Parquet or JSON); a folder of tables, of TU or of OGB; or GraphML, GEXF, "
        "GML, node-link JSON, Pajek, SIF, Matrix Market or .npz",
    )
    group = parser.add_argument_group("data", "`info` shows what is decided without these.")
    group.add_argument("--undirected", action="store_true", help="add the missing reverse of each arc")
    group.add_argument("--directed", action="store_true", help="add none, even where the format declares them")
    for name, text in _ON_COLUMNS.items():
        group.add_argument(f"--{name}", action="append", default=[], metavar="COLUMN", help=f"{text}; may be repeated")
    group.add_argument(
        "--unlabelled",
        "--unlabeled",
        action="append",
        default=[],
        metavar="VALUE",
        help="a target, such as -1, that means none",
    )
    group.add_argument("--split-index", type=int, metavar="K", help="which of the data's several splits to use, from 0")
    for name in ("nodes", "graphs"):
        group.add_argument(
            f"--{name}-file", type=Path, metavar="FILE", help=f"a table of the {name}, to go with a table of arcs"
        )
    for name, text in _ROLES.items():
        group.add_argument(f"--{name}-column", metavar="COLUMN", help=f"{text}, by name or by number from 1")
    group.add_argument("--layout", choices=LAYOUTS, help="what the table is")
    group.add_argument("--separator", metavar="MARK", help=f"between cells: {', '.join(MARKS)}")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (. or ,)")
    for name, text in _YES_OR_NO.items():
        group.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _class_weight(text: str) -> str | dict[str, float]:
    if text == "balanced":
        return text
    try:
        pairs = (pair.rpartition("=") for pair in text.split(","))
        return {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither balanced nor CLASS=WEIGHT,CLASS=WEIGHT") from None


def _add_settings_flags(group: argparse._ArgumentGroup) -> None:
    """Add a flag for each setting of a training."""
    typed = partial(group.add_argument, action=_Typed)
    typed("--optimizer", choices=OPTIMIZERS, help="by default rprop, and adam under dropout or batches")
    typed("--learning-rate", type=float, metavar="X", help="by default, the optimiser's own")
    for name, text in (
        ("epochs", "train for at most this long"),
        ("patience", "stop after this many epochs without a better validation loss; 0 never stops"),
        ("validate_every", "epochs between validations"),
    ):
        usual = USUAL[name]
        typed(f"--{name.replace('_', '-')}", type=type(usual), metavar="N", help=f"{text} (usually {usual})")
    typed("--weight-decay", type=float, metavar="X", help="λ, which adds λw to the gradient of the summed loss")
    typed("--decay-after", type=int, metavar="N", help="the epochs to train before that decay starts")
    typed(
        "--min-improvement",
        type=float,
        metavar="X",
        help="the share by which the validation loss must fall within the patience",
    )
    typed("--batch-size", type=int, metavar="N", help="update after every so many graphs")
    typed("--class-weight", type=_class_weight, metavar="WEIGHTS", help="balanced, or such as rare=10,common=1")


def _add_train_flags(train: argparse.ArgumentParser) -> None:
    _add_data_flags(train)
    group = train.add_argument_group("training", "Defaults follow the data by a rule, which `info` prints.")
    group.add_argument(
        "--out",
        type=Path,
        metavar="MODEL",
        help="save the model here, with its history, split and checkpoint beside it",
    )
    group.add_argument("--folds", type=int, metavar="K", help="score by K-fold cross-validation")
    group.add_argument("--all-splits", action="store_true", help="score on each of the data's own splits in turn")
    _add_settings_flags(group)
    group.add_argument("--tune", action="store_true", help="choose the flags that are not given on the validation part")
    group.add_argument("--trials", type=int, metavar="N", help="with --tune: try at most so many settings")
    group.add_argument("--budget", type=float, metavar="SECONDS", help="with --tune: start no trial after this time")
    group.add_argument("--costs", action="store_true", help="count each epoch's flops and bytes, which takes longer")
    group.add_argument("--resume", action="store_true", help="go on from the checkpoint of the same command")
    group.add_argument(
        "--mpi", action="store_true", help="under mpiexec: share the data, or the folds, among the ranks"
    )
    _add_model_flags(train)


def _add_cost_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="a file from train --out, in place of a new model")
    parser.add_argument("--inference", action="store_true", help="the cost of one prediction, in place of an epoch's")


def _cache(text: str) -> Cache:
    """The hierarchy that --cache names: sizes such as 32K,1M, or "own"."""
    sizes = [re.fullmatch(r"(\d{1,12})([KMG]?)B?", word.strip().upper()) for word in text.split(",")]
    try:
        if text == "own":
            return Cache()
        if all(sizes):
            return Cache([int(size[1]) * 1024 ** " KMG".index(size[2] or " ") for size in sizes if size])
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError(f"expected the size of each level, such as 32K,1M,32M; got {text!r}")


def _add_cache_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache",
        nargs="?",
        const="own",
        type=_cache,
        metavar="SIZES",
        help="simulate this machine's caches, or 8-way ones such as 32K,1M, and give the bytes from main memory",
    )


def _varied_value(name: str, word: str) -> object:
    """One value of --vary. What is not a number stays text, and the sweep checks it."""
    if name.endswith("hidden"):
        return _layers(word.replace("x", ","))
    if word == "none":
        return None
    try:
        number = float(word)
    except ValueError:
        return _spelling(name, word) if name in CHOICES else word
    return int(number) if number.is_integer() else number


def _variable(text: str) -> tuple[str, list[object]]:
    """The name and the values in NAME=A,B,C."""
    name, _, values = (part.strip() for part in text.partition("="))
    if not (name and values):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE,VALUE,..., such as nodes=1000,2000,4000")
    name = name.replace("-", "_")
    return name, [_varied_value(name, word.strip()) for word in values.split(",")]


def _add_sweep_flags(sweep: argparse.ArgumentParser) -> None:
    _add_data_flags(sweep, optional=True)
    group = sweep.add_argument_group("sweep")
    group.add_argument(
        "--vary",
        action="append",
        required=True,
        type=_variable,
        metavar="NAME=A,B,C",
        help="a model flag, a size below, family, or the graphs of DATA; may be repeated. Write two layers as 16x8",
    )
    group.add_argument("--family", help=f"{', '.join(FAMILIES)}, or DATA (default: random)")
    group.add_argument("--nodes", type=int, metavar="N", help=f"(default in a family: {USUAL_NODES})")
    group.add_argument("--arcs", type=int, metavar="N", help="in place of --degree")
    group.add_argument("--node-label-dim", type=int, metavar="N", help=f"(default in a family: {USUAL_LABELS})")
    group.add_argument("--arc-label-dim", type=int, metavar="N", help="(default in a family: 0)")
    group.add_argument(
        "--degree", type=float, metavar="X", help=f"arcs for each node (default in a family: {USUAL_DEGREE})"
    )
    group.add_argument(
        "--repeats", type=int, default=1, metavar="N", help="graphs or seeds for each point (default: 1)"
    )
    group.add_argument(
        "--offending", type=float, metavar="SHARE", help="lower mu until this share of the nodes exceeds it"
    )
    group.add_argument("--out", type=Path, metavar="DIR", help="write the tables and a report here, and resume from it")
    group.add_argument("--fresh", action="store_true", help="measure again the points that --out has kept")
    group = sweep.add_argument_group(
        "scores",
        "--score takes the defaults of `train`. Without it only --epochs applies: those to profile, usually 1.",
    )
    group.add_argument(
        "--score", action="store_true", help="train at each point, or with --model predict, and score it against flops"
    )
    _add_settings_flags(group)
    _add_cost_flags(sweep)
    _add_cache_flag(sweep)
    _add_model_flags(sweep, schedule="table", tol=0.0, max_iter=FIXED_STEPS)


def _add_predict_flags(predict: argparse.ArgumentParser) -> None:
    predict.add_argument("model", metavar="MODEL", type=Path, help="a file from train --out")
    _add_data_flags(predict)
    predict.add_argument("--out", type=Path, metavar="FILE", help="write CSV, .parquet or .xlsx instead of printing")
    _add_model_flags(predict, ("backend", "tol", "max_iter"), tol=None, max_iter=None)


def _add_evaluate_flags(evaluate: argparse.ArgumentParser) -> None:
    evaluate.add_argument("model", metavar="MODEL", type=Path, help="a file from train --out")
    _add_data_flags(evaluate)
    evaluate.add_argument("--part", choices=(*PARTS, "all"), help="by default the rows that were held out, if any")
    _add_model_flags(evaluate, ("backend", "tol", "max_iter"), tol=None, max_iter=None)


def _add_profile_flags(profile: argparse.ArgumentParser) -> None:
    _add_data_flags(profile)
    profile.add_argument("--epochs", type=int, default=3, metavar="N", help="(default: 3)")
    profile.add_argument("--out", type=Path, metavar="DIR", help="write a one-page report here")
    _add_cost_flags(profile)
    _add_cache_flag(profile)
    _add_model_flags(profile, schedule="table")


def _add_estimate_flags(estimate: argparse.ArgumentParser) -> None:
    _add_data_flags(estimate, optional=True)
    for name in ("nodes", "arcs", "node-label-dim", "arc-label-dim"):
        estimate.add_argument(f"--{name}", type=int, metavar="N", help="in place of DATA")
    for name in ("itf", "itb"):
        estimate.add_argument(
            f"--{name}", type=int, metavar="N", help="steps of the loop (by default from --tol, or a trial of --model)"
        )
    estimate.add_argument(
        "--family", help=f"with sizes: {', '.join(FAMILIES)}, or small data of the same kind (default: random)"
    )
    estimate.add_argument("--ranks", type=int, metavar="P", help="add a projection for so many MPI ranks")
    estimate.add_argument("--recalibrate", action="store_true", help="time this machine again")
    _add_cost_flags(estimate)
    _add_model_flags(estimate)


def _add_formula_flags(formula: argparse.ArgumentParser) -> None:
    formula.add_argument("--model", type=Path, help="a file from train --out, in place of a new model")
    formula.add_argument("--measure", choices=("flops", "activations"), default="flops", help="(default: flops)")
    formula.add_argument("--optimizer", choices=OPTIMIZERS, default="rprop", help="(default: rprop)")
    formula.add_argument("--detailed", action="store_true", help="assume nothing of the graph, with more symbols")
    form = formula.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print tables to paste into a paper")
    form.add_argument("--json", action="store_true", help="print one JSON object")
    _add_model_flags(formula)


def _add_count_flags(count: argparse.ArgumentParser) -> None:
    count.usage = "%(prog)s [--out DIR] (SCRIPT | -m MODULE) [ARGS ...]"
    count.add_argument("--out", type=Path, metavar="DIR", help="write the source here, with each line's counts")
    count.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    count.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="with its own arguments after it")


def _add_compare_flags(compare: argparse.ArgumentParser) -> None:
    for name in "ab":
        compare.add_argument(name, metavar=f"DIR_{name.upper()}", type=Path, help="the --out of a run")
    compare.add_argument("--out", type=Path, metavar="DIR", help="write a one-page report here")
    compare.add_argument("--json", action="store_true", help="print one JSON object")


def _add_reproduce_flags(reproduce: argparse.ArgumentParser) -> None:
    reproduce.add_argument("--full", action="store_true", help="the full sizes and the paper's protocol")
    reproduce.add_argument(
        "--only", action="append", choices=NAMES, metavar="NAME", help=f"one of {', '.join(NAMES)}; may be repeated"
    )
    reproduce.add_argument(
        "--out", type=Path, default=Path("reports/latest"), metavar="DIR", help="(default: reports/latest)"
    )
    reproduce.add_argument("--data", type=Path, metavar="DIR", help="the folder of the public data sets")
    reproduce.add_argument(
        "--rebuild", action="store_true", help="only write the report again from the CSV files in --out"
    )
    reproduce.add_argument(
        "--backend", choices=("cpu", "cuda"), default="cpu", help="for the size sweeps and the peers"
    )
    reproduce.add_argument("--mpi", action="store_true", help="under mpiexec: spread the untimed runs over the ranks")
    _add_gpu_flag(reproduce)


def _add_compile_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", action="append", choices=KINDS, help="may be repeated (default: all)")
    parser.add_argument("--dtype", action="append", choices=CHOICES["dtype"], help="may be repeated (default: float32)")
    parser.add_argument("--costs", action="store_true", help="also the kernels that count, for profile and sweep")


def _add_gpu_report_flags(report: argparse.ArgumentParser) -> None:
    report.add_argument("--out", type=Path, default=Path("reports/gpu"), metavar="DIR", help="(default: reports/gpu)")
    _add_gpu_flag(report)


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "info": ("Say what was read, and every decision taken.", _add_data_flags),
    "train": ("Train a model, score it beside a baseline, and save it.", _add_train_flags),
    "predict": ("Predict with a saved model.", _add_predict_flags),
    "evaluate": ("Score a saved model on data with targets.", _add_evaluate_flags),
    "profile": ("Fill in Table 5.2 with figures measured on a graph.", _add_profile_flags),
    "estimate": ("Predict an epoch's flops, memory and seconds without training.", _add_estimate_flags),
    "formula": ("Write the exact cost of each instruction and of an epoch in symbols.", _add_formula_flags),
    "sweep": ("Measure how each instruction's cost grows with any size or option.", _add_sweep_flags),
    "count": ("Run any Python script, and count what its Numba code executes.", _add_count_flags),
    "compare": ("Compare two sweeps, profiles or reports, instruction by instruction.", _add_compare_flags),
    "reproduce": ("Run the experiments and write the report.", _add_reproduce_flags),
    "compile": ("Compile the CPU's kernels now, so that no later command has to.", _add_compile_flags),
    "gpu-report": ("Check a GPU against the CPU, time it beside the peers, and write a report.", _add_gpu_report_flags),
}
"""Each command's description, and the function that adds its arguments."""


def parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    top = _Parser(prog="gnn-numba", description="The fixed-point graph neural network of Scarselli et al. (2009).")
    top.add_argument("--version", action="version", version=gnn_numba.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (description, add_flags) in _COMMANDS.items():
        add_flags(commands.add_parser(name, help=description, description=description))
    return top


def join_layers(argv: Sequence[str]) -> list[str]:
    """Let `--hidden 16 8` mean `--hidden 16,8`."""
    if list(argv[:1]) == ["count"]:  # the words are a script's
        return list(argv)
    joined: list[str] = []
    for word in argv:
        if word.isdigit() and len(joined) > 1 and joined[-2] in ("--hidden", "--output-hidden"):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def _value_text(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={weight}" for name, weight in value.items())
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    return str(0 if value is None else value)


def as_flag(name: str, value: object) -> str:
    """An option as a shell takes it. A list stands for a flag that is repeated."""
    word = name.replace("_", "-")
    if value is ANY or value is True:
        return f"--{word}"
    if value is False:
        return f"--no-{word}"
    if isinstance(value, list) and not name.endswith("hidden"):
        return " ".join(as_flag(name, each) for each in value)
    return shlex.join([f"--{word}", _value_text(value)])


def as_flags(choices: Mapping[str, Any]) -> str:
    """The flags that make these choices."""
    return " ".join(as_flag(name, value) for name, value in choices.items())
