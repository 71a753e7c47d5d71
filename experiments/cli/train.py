"""`gnn-numba train`"""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.cli import common
from experiments.cli.common import note
from experiments.cli.info import describe_targets
from gnn_numba import Dataset, InputError
from gnn_numba.data import storage
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.engine.parameters import open_device
from gnn_numba.engine.team import ALONE, Team
from gnn_numba.model import accountant_for
from gnn_numba.training import model_file
from gnn_numba.training.evaluation import Experiment, Outcome
from gnn_numba.training.fitting import Running
from gnn_numba.training.trainer import Settings

_MANY_CLASSES = 20


class _Job:
    """Everything that can be checked before training is checked on construction."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.options = args, common.options_of(args)
        self.settings = Settings(
            args.epochs,
            args.optimizer,
            args.learning_rate,
            args.weight_decay,
            args.patience or None,
            args.validate_every,
        )
        if args.epochs < 1:
            raise InputError(f"--epochs must be at least 1; got {args.epochs}")
        if args.resume and not args.out:
            raise InputError("--resume needs the --out of the run to go on from")
        if args.out and args.team.rank == 0:
            common.check_writable(args.out, args.data)
        self.accountant = accountant_for(self.options) if args.costs else None
        if self.options.backend == "cuda":
            open_device(self.options)
        self.dataset: Dataset = common.dataset_of(args)
        self.y, known = self.dataset.targets(self.options.task)
        if (
            self.y.dtype.kind == "i"
            and not self.options.task
            and (count := len(np.unique(self.y[known]))) > _MANY_CLASSES
        ):
            self.dataset.notes.warn(
                f"the targets are whole numbers, so they are {count:,} classes; if they are amounts, use --task "
                "regression"
            )
        splitter = Splitter(self.dataset, self.y, known, self.options.seed)
        self.folds = [] if args.folds is None else splitter.folds(args.folds)
        self.split = splitter.without_test(np.zeros_like(known)) if self.folds else splitter.single()
        self.experiment = Experiment(self.dataset, self.y, self.split, self.options)

    def beside(self, suffix: str) -> Path:
        return self.args.out.with_name(f"{self.args.out.name}.{suffix}")

    def checkpoints(self) -> list[Path]:
        names = ["checkpoint", *(f"fold{k}.checkpoint" for k in range(1, len(self.folds) + 1))]
        return [self.beside(name) for name in names] if self.args.out else []

    def train(self, experiment: Experiment, slot: int, team: Team) -> Outcome:
        """Slot 0 is the model to save, and slot k is fold k."""
        args = self.args
        running = Running(
            self.checkpoints()[slot] if args.out else None, args.resume, False if args.team.rank else None, team
        )
        outcome = experiment.train(self.settings, replace(running, accountant=self.accountant))
        if experiment.split.test.any():
            baseline = experiment.train(
                self.settings, replace(running, checkpoint=None, resume=False), arcs=False
            ).scores
            outcome.scores.update(
                {f"baseline_{name}": value for name, value in baseline.items() if name.startswith("test")}
            )
        return outcome


def _cross_validate(job: _Job) -> dict[str, Any]:
    """Each rank takes whole folds."""
    team, mine = job.args.team, {}
    with team.own_cores():
        for first in range(0, len(job.folds), team.size):
            with team.together():
                if (k := first + team.rank) < len(job.folds):
                    mine[k] = job.train(Experiment(job.dataset, job.y, job.folds[k], job.options), k + 1, ALONE).scores
            note(job.args, f"{min(first + team.size, len(job.folds))} of {len(job.folds)} folds done")
    scores = pd.DataFrame(
        [row for _, row in sorted(item for share in team.share(mine) for item in share.items())], dtype=float
    )
    test = next(name for name in scores.columns if name.startswith("test"))
    return scores.mean().to_dict() | {f"{test}_sd": scores[test].std(), "folds": scores.to_dict("records")}


def _save(job: _Job, outcome: Outcome) -> None:
    from instrumentation import plot_history

    model_file.save(outcome.model, job.args.out)
    split: Split = job.split
    parts = np.select([split.train, split.validation, split.test], ["train", "validation", "test"], "")
    for suffix, frame in (
        ("history.csv", outcome.history),
        ("split.csv", common.id_frame(job.dataset, job.dataset.per_graph).assign(split=parts)),
    ):
        with storage.replacing(job.beside(suffix)) as file:
            file.write(common.spreadsheet_text(frame).encode())
    plot_history(outcome.history, job.beside("history.png"))
    for path in job.checkpoints():
        for file_path in (path, *storage.drafts(path)):
            file_path.unlink(missing_ok=True)
    note(job.args, f"saved {job.args.out}, and beside it .history.csv, .history.png and .split.csv")


def _summary(result: dict[str, Any]) -> str:
    metric = "accuracy" if "test_accuracy" in result else "rmse"

    def shown(name: str) -> str:
        value = result.get(name)
        return (
            "none: that part has no rows"
            if pd.isna(value)
            else f"{value:.2%}"
            if metric == "accuracy"
            else f"{value:.4g}"
        )

    spread = f" ± {shown(f'test_{metric}_sd')} over {len(result['folds'])} folds" if "folds" in result else ""
    lines = {f"{part} {metric}": shown(f"{part}_{metric}") for part in ("train", "validation", "test")}
    lines[f"test {metric}"] += spread
    lines = (
        {"train loss": f"{result['train_loss']:.6g}"} | lines | {"baseline (no arcs)": shown(f"baseline_test_{metric}")}
    )
    lines |= {f"{name} in all": f"{result[name]:.3g}" for name in ("flops", "bytes") if name in result}
    return "\n".join(f"{name:<22}{text}" for name, text in lines.items())


def run(args: Namespace) -> None:
    team = args.team
    with team.together():
        job = _Job(args)
    common.show_notes(args, job.dataset)
    note(args, f"{job.experiment.graph}", f"targets: {describe_targets(job.dataset, job.options.task)}")
    if args.out and args.resume != any(path.exists() for path in job.checkpoints()):
        note(
            args,
            "there is no checkpoint yet: starting from the beginning"
            if args.resume
            else "starting again; --resume would go on from the checkpoint",
        )
    result, outcome = _cross_validate(job) if job.folds else {}, None
    if args.out or not job.folds:
        if job.folds:
            note(args, "training the model to save on all the data")
        if job.folds and team.rank > 0:
            return
        outcome = job.train(job.experiment, 0, team if team.size > 1 and not job.folds else ALONE)
        result = (result or outcome.scores) | {"epochs": len(outcome.history)}
        result |= {name: int(outcome.history[name].sum()) for name in ("flops", "bytes") if args.costs}
    if team.rank == 0:
        if args.out and outcome:
            _save(job, outcome)
        else:
            note(args, "the model is not saved: for that, add --out MODEL")
        common.emit(args, result, _summary(result))
