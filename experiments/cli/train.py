"""`gnn-numba train`: train a model, score it beside a baseline, and save it."""

import re
import warnings
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba import Dataset, InputError, storage
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.engine.parameters import open_device
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator
from gnn_numba.parallel.division import AmongRanks
from gnn_numba.training import intervals, recipes, tuning
from gnn_numba.training.checkpoint import refusal_to_restart, rules_of
from gnn_numba.training.evaluation import Experiment, Outcome
from gnn_numba.training.fitting import UNDIVIDED, check_countable
from gnn_numba.training.snapshot import save_model

from . import common
from .common import note
from .evaluate import aligned, by_class, shown
from .flags import as_flags
from .info import describe_targets

_UNBALANCED = 2
"""The classes are unbalanced when the largest is more than so many times the smallest."""
_BASELINE_SCORES = ("test_accuracy", "test_macro_f1", "test_auc", "test_rmse")
_BESIDE = {
    "history.csv": ("a history", "epoch,loss,"),
    "history.png": ("a picture", "\x89PNG"),
    "split.csv": ("a split", '"?(id|graph)"?,"?split"?$'),
}
"""The files beside the model: what each is, and how it starts."""


def _check_flags(args: Namespace) -> None:
    for name, limit in (("epochs", "at least 1"), ("trials", "at least 1"), ("budget", "above 0")):
        value = getattr(args, name)
        if value is not None and not value > 0:
            raise InputError(f"--{name} must be {limit}; got {value}")
    if not args.tune and (args.trials or args.budget):
        raise InputError("--trials and --budget go with --tune")
    if args.all_splits and (args.folds is not None or args.split_index is not None):
        raise InputError("--all-splits runs each of the data's own splits, so --folds and --split-index do not apply")
    if args.resume and not args.out:
        raise InputError("--resume needs the --out of the run to go on from")


def _class_counts(targets: np.ndarray) -> np.ndarray:
    """The rows of each class. A regression has no classes."""
    if targets.dtype.kind == "f":
        return np.zeros(0, int)
    return np.unique(targets, return_counts=True)[1]


class _Training:
    """The data, splits and flags of one command. All that can be checked before training is checked on construction."""

    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.unit = "splits" if args.all_splits else "folds"
        self.options = common.options_of(args)
        self.typed = common.typed_choices(args)
        _check_flags(args)
        if args.costs:
            check_countable(self.options)
        if self.options.backend == "cuda":
            open_device(self.options)

        self.dataset: Dataset = common.dataset_of(args)
        if args.out and args.comm.rank == 0:
            self._check_outputs()
        self.y, known = self.dataset.targets(self.options.task)
        counts = _class_counts(np.asarray(self.y)[known])
        self.unbalanced = len(counts) > 1 and counts.max() > _UNBALANCED * counts.min()
        self.rules = rules_of(min(self.checkpoints(), default=None) if args.resume else None)

        splitter = self._splitter(self.dataset, known)
        self.folds = [] if args.folds is None else splitter.folds(args.folds)
        """The splits over which the scores are means."""
        if args.all_splits:
            self.folds = self._splits_of_the_file(known)
        self.split = splitter.without_test(np.zeros_like(known)) if self.folds else splitter.single()
        """The split of the model to save. Where the folds give the test score, it needs no test part."""
        if args.tune and not all(split.validation.any() for split in (self.split, *self.folds)):
            raise InputError("--tune chooses on the validation part, and the data is too small to have one")
        self.experiment = self.experiment_on(self.split)

    def _check_outputs(self) -> None:
        """Refuse to lose an input, a file of another kind, or the work of a run that was stopped."""
        common.check_is_no_input(self.args.out, self.dataset)
        storage.check_same_kind(self.args.out, "model")
        for suffix, (kind, start) in _BESIDE.items():
            common.check_output(self.beside(suffix), self.dataset, kind, start)
        for checkpoint in self.checkpoints():
            storage.check_same_kind(checkpoint, "checkpoint")
            if not self.args.resume:
                raise refusal_to_restart(checkpoint)

    def _splitter(self, dataset: Dataset, known: np.ndarray) -> Splitter:
        return Splitter(dataset, self.y, known, self.options.seed, join_copies=self.rules.keeps_copies_together)

    def _splits_of_the_file(self, known: np.ndarray) -> list[Split]:
        count = self.dataset.split_count
        if count < 2:
            raise InputError("--all-splits needs data with several splits, and this has none or one: use --folds K")
        splits = []
        for index in range(count):
            with warnings.catch_warnings(action="ignore"):  # the first reading has given them
                dataset = common.dataset_of(Namespace(**vars(self.args) | {"split_index": index}))
            splits.append(self._splitter(dataset, known).single())
            if not splits[-1].test.any():
                raise InputError(f"split {index} has no test row with a target")
        self.dataset.notes.append(f"split: each of the data's own {count} in turn")
        return splits

    def experiment_on(self, split: Split) -> Experiment:
        return Experiment(self.dataset, self.y, split, self.options, self.rules)

    def beside(self, suffix: str) -> Path:
        """The file MODEL.suffix, where --out is MODEL."""
        return self.args.out.with_name(f"{self.args.out.name}.{suffix}")

    def checkpoints(self) -> list[Path]:
        """The checkpoints of this --out that exist, of any fold and trial."""
        if not self.args.out or not self.args.out.parent.is_dir():
            return []
        pattern = re.compile(re.escape(self.args.out.name) + r"(\.fold\d+)?(\.trial\d+)?\.checkpoint")
        return [path for path in self.args.out.parent.iterdir() if pattern.fullmatch(path.name)]

    def _checkpoint(self, fold: int, trial: int | None) -> Path | None:
        if not self.args.out:
            return None
        prefix = f"fold{fold}." if fold > 0 else ""
        if trial is not None:
            prefix += f"trial{trial + 1}."
        return self.beside(f"{prefix}checkpoint")

    def _untyped_flags(self, choices: recipes.Choices) -> str:
        """The flags for those of the choices that the user did not make."""
        return as_flags({name: value for name, value in choices.items() if name not in self.typed})

    def _note_trial(self, usual: recipes.Choices, trials: int, k: int, measure: str, trial: tuning.Trial) -> None:
        """Print the score of trial k, and how it differs from the `usual` choices."""
        changed = {name: value for name, value in trial.choices.items() if value != usual.get(name)}
        score = "failed" if trial.score is None else f"validation {measure} {shown(measure, trial.score)}"
        kind = "short trial" if trial.is_short else "trial"
        line = f"{kind} {k + 1} of {trials}: {score} in {trial.seconds:.0f} s  {self._untyped_flags(changed)}"
        note(self.args, line.rstrip())

    def _usual_choices(self, shape: recipes.Shape, announce: bool) -> recipes.Choices:
        """The typed flags, with the others set by the rule for data of this shape."""
        choices = recipes.suited(shape, self.typed)
        if announce:
            note(self.args, f"{shape.rule()}: {self._untyped_flags(choices)}".rstrip(": "))
            if shape.is_deep and not self.args.tune and choices.get("penalty_weight") != 0:
                advice = "if the targets depend on distant labels, use --tune (see docs/depth.md)"
                note(self.args, f"paths here are {shape.hops:,} hops long, and the penalty damps each hop: {advice}")
        return choices

    def train(self, experiment: Experiment, fold: int, comm: Communicator) -> Outcome:
        """Train a model and its baseline on the ranks of `comm`. Folds count from 1, and 0 is the model to save."""
        args = self.args
        division = AmongRanks(comm) if comm.size > 1 else UNDIVIDED
        train = partial(experiment.train, division=division, progress=None if args.comm.rank == 0 else False)

        def run(choices: recipes.Choices, checkpoint: Path | None) -> Outcome:
            resume = args.resume and checkpoint is not None
            options, settings = recipes.applied(choices)
            return train(settings, options=options, checkpoint=checkpoint, resume=resume, costs=args.costs)

        def run_trial(trial: int | None, choices: recipes.Choices) -> Outcome:
            return run(choices, None if trial is None else self._checkpoint(fold, trial))

        def as_begun(choices: recipes.Choices, trial: int | None) -> recipes.Choices:
            return choices | dict(rules_of(self._checkpoint(fold, trial) if args.resume else None).choices) | self.typed

        shape = experiment.shape
        choices = self._usual_choices(shape, announce=fold == 0)
        if args.tune:
            candidates = recipes.candidates(shape, self.typed)[: args.trials]
            candidates = [as_begun(each, trial) for trial, each in enumerate(candidates)]
            note_trial = partial(self._note_trial, choices, len(candidates))
            choices, outcome, trials = tuning.search(candidates, run_trial, args.budget, note_trial, comm)
            outcome.scores["trials"] = [
                {"flags": as_flags(each.choices), "validation": each.score, "short": each.is_short} for each in trials
            ]
        else:
            choices = as_begun(choices, None)
            outcome = run(choices, self._checkpoint(fold, None))
        outcome.scores["flags"] = as_flags(choices)
        if experiment.split.test.any():
            options, settings = recipes.applied(choices)
            baseline = train(settings, arcs=False, options=options).scores
            outcome.scores.update({f"baseline_{name}": baseline[name] for name in _BASELINE_SCORES if name in baseline})
        return outcome


def _scores_of_folds(training: _Training) -> list[dict[str, Any]]:
    """Train on each fold. Under MPI, each rank takes whole folds."""
    comm = training.args.comm
    count = len(training.folds)
    own_scores = {}
    with comm.own_cores():
        for first in range(0, count, comm.size):
            k = first + comm.rank
            with comm.sharing_errors():
                if k < count:
                    experiment = training.experiment_on(training.folds[k])
                    own_scores[k] = training.train(experiment, k + 1, ONE_PROCESS).scores
            note(training.args, f"{min(first + comm.size, count)} of {count} {training.unit} done")
    scores = {}
    for scores_of_rank in comm.allgather(own_scores):
        scores.update(scores_of_rank)
    return [scores[k] for k in range(count)]


def _pooled_confusion(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """The folds' confusion matrices as one, with the recalls that follow from it."""
    if not all(fold.get("test_confusion") for fold in folds):
        return {}
    matrices = [pd.DataFrame(fold["test_confusion"], fold["test_classes"], fold["test_classes"]) for fold in folds]
    total = pd.concat(matrices).groupby(level=0, sort=False).sum().astype(int)
    return {
        "test_recall": {name: float(row[name] / row.sum()) for name, row in total.iterrows() if row.sum()},
        "test_classes": list(total.index),
        "test_confusion": total[total.index].to_numpy().tolist(),
    }


def _cross_validate(training: _Training) -> dict[str, Any]:
    """The means of the folds' scores, the spread of the first test score and of its lead, and each fold's scores."""
    folds = _scores_of_folds(training)
    numbers = [{name: value for name, value in fold.items() if isinstance(value, float | None)} for fold in folds]
    scores = pd.DataFrame(numbers, dtype=float)
    test = next(name for name in scores.columns if name.startswith("test"))
    overlap = np.mean([split.test.sum() / (split.train | split.validation).sum() for split in training.folds])
    lead = intervals.of_mean(scores[test] - scores[f"baseline_{test}"], overlap)
    if test == "test_accuracy":
        tested = np.any([split.test for split in training.folds], axis=0).sum()
        interval, lead = intervals.of_accuracies(scores[test], overlap, tested), intervals.clipped(lead, -1, 1)
    else:
        interval = intervals.clipped(intervals.of_mean(scores[test], overlap), 0)
    spread = {f"{test}_sd": scores[test].std(), f"{test}_interval": list(interval), "lead_interval": list(lead)}
    return scores.mean().to_dict() | spread | {"folds": folds} | _pooled_confusion(folds)


def _save(training: _Training, outcome: Outcome) -> None:
    """Write the model and the files beside it, and then remove the checkpoints."""
    from gnn_numba.instrumentation import plot_history

    args = training.args
    save_model(outcome.model, args.out)
    split: Split = training.split
    parts = common.id_frame(training.dataset, training.dataset.per_graph)
    parts["split"] = np.select([split.train, split.validation, split.test], ["train", "validation", "test"], "")
    for suffix, frame in (("history.csv", outcome.history), ("split.csv", parts)):
        with storage.replacing(training.beside(suffix)) as file:
            file.write(common.spreadsheet_text(frame).encode())
    plot_history(outcome.history, training.beside("history.png"))
    for checkpoint in {*training.checkpoints(), training.beside("checkpoint")}:
        for path in (checkpoint, *storage.drafts(checkpoint)):
            path.unlink(missing_ok=True)
    note(args, f"saved {args.out}, and beside it .history.csv, .history.png and .split.csv")


def _score_lines(result: dict[str, Any], unit: str) -> dict[str, str]:
    metric = "accuracy" if "test_accuracy" in result else "rmse"

    def score(name: str) -> str:
        return "none: that part has no rows" if pd.isna(result.get(name)) else shown(name, result[name])

    lines = {"train loss": f"{result['train_loss']:.6g}"}
    lines |= {f"{part} {metric}": score(f"{part}_{metric}") for part in ("train", "validation", "test")}
    if "folds" in result:
        lines[f"test {metric}"] += f" ± {score(f'test_{metric}_sd')} over {len(result['folds'])} {unit}"
    if interval := result.get(f"test_{metric}_interval"):
        lines["  95% interval"] = " to ".join(shown(metric, end) for end in interval)
    lines["baseline (no arcs)"] = score(f"baseline_test_{metric}")
    if interval := result.get("lead_interval"):
        low, high = interval
        remark = "" if low > 0 or high < 0 else ", which is no clear difference"
        lines["  test − baseline"] = f"{shown(metric, low)} to {shown(metric, high)}{remark}"
    lines |= {f"{name} in all": f"{result[name]:.3g}" for name in ("flops", "bytes") if name in result}
    return lines


def _summary(training: _Training, result: dict[str, Any]) -> str:
    """The scores as text. Accuracy says little about unbalanced classes, so those get more."""
    lines = _score_lines(result, training.unit)
    on_classes = ""
    part = next((each for each in ("test", "validation") if f"{each}_recall" in result), None)
    if training.unbalanced and part:
        lines[f"{part} macro F1"] = shown("macro_f1", result[f"{part}_macro_f1"])
        lines[f"{part} AUC"] = shown("auc", result[f"{part}_auc"])
        matrix = by_class({name: result[f"{part}_{name}"] for name in ("recall", "classes", "confusion")})
        advice = "; --class-weight balanced favours the rare ones" if training.args.class_weight is None else ""
        on_classes = f"\n\nThe classes are unbalanced{advice}. On the {part} part:\n{matrix}"
    if training.args.tune and "flags" in result:
        lines["chosen flags"] = result["flags"]
    return aligned(lines) + on_classes


def _announce(training: _Training) -> None:
    args = training.args
    common.show_notes(args, training.dataset)
    note(args, str(training.experiment.graph), f"targets: {describe_targets(training.dataset, training.options.task)}")
    if args.resume and not training.checkpoints():
        note(args, "there is no checkpoint yet: starting from the beginning")


def _facts_of(outcome: Outcome, costs: bool) -> dict[str, Any]:
    """How long the model to save was trained, under which flags, and at what cost."""
    facts = {"epochs": len(outcome.history), "flags": outcome.scores["flags"]}
    if costs:
        facts |= {name: int(outcome.history[name].sum()) for name in ("flops", "bytes")}
    return facts


def _train_and_report(training: _Training) -> None:
    args = training.args
    comm = args.comm
    _announce(training)
    outcome = None
    if training.folds:
        result = _cross_validate(training)
        if args.out and comm.rank == 0:
            note(args, "training the model to save on all the data")
            outcome = training.train(training.experiment, 0, ONE_PROCESS)
    else:
        outcome = training.train(training.experiment, 0, comm)
        result = outcome.scores
    if comm.rank > 0:
        return
    if outcome:
        result = result | _facts_of(outcome, args.costs)
    if outcome and args.out:
        _save(training, outcome)
    else:
        note(args, "the model is not saved: for that, add --out MODEL")
    common.emit(args, result, _summary(training, result))


def run(args: Namespace) -> None:
    with ExitStack() as held:
        with args.comm.sharing_errors():
            if args.out and args.comm.rank == 0:  # first, as a live run's checkpoint looks like a stopped one's
                storage.check_writable(args.out)
                held.enter_context(storage.reserved(args.out))
            training = _Training(args)
        _train_and_report(training)
