"""The paper's Mutagenesis experiment. It needs `--data DIR`; docs/experiments.md says where to get the data."""

from pathlib import Path

from gnn_numba import InputError, read
from gnn_numba.data.splits import Splitter
from gnn_numba.experiments.runner import Run, Step, main
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.options import Options
from gnn_numba.training.evaluation import Experiment
from gnn_numba.training.trainer import Settings

TIMED = False
PAPER = {"mutagenesis-friendly": 94.3, "mutagenesis-unfriendly": 96.0, "mutagenesis": 90.5}
"""Test accuracy in percent, from Scarselli et al. (2009)."""
PATIENCE = 200


def measure(folder: Path, seed: int, epochs: int) -> Rows:
    """Ten-fold cross-validation of the nonlinear model, and of a baseline that sees no bonds."""
    dataset = read(folder, undirected=True)
    y, known = dataset.targets()
    options = Options(state_dim=5, hidden=(5,), output_hidden=(5,), readout="first", loss="squared", seed=seed)
    settings = Settings(epochs, validate_every=20, patience=PATIENCE)
    rows = []
    for fold, split in enumerate(Splitter(dataset, y, known, seed).folds(10)):
        experiment = Experiment(dataset, y, split, options)
        for name, with_arcs in (("nonlinear", True), ("baseline", False)):
            scores = experiment.train(settings, with_arcs).scores
            row = {
                "set": folder.name,
                "model": name,
                "seed": seed,
                "fold": fold,
                "max_epochs": epochs,
                "molecules": split.test.sum(),
                "test_accuracy": 100 * (scores["test_accuracy"] or 0.0),
                "paper": PAPER[folder.name],
            }
            rows.append(row)
    return rows


def folders(data: Path, needed: bool = False) -> list[Path]:
    """The paper's data sets in `data`, which may itself be one. If they are `needed`, finding none is an error."""
    if data.resolve().name in PAPER and (data / "edges.csv").exists():
        return [data.resolve()]
    found = [data / name for name in PAPER if (data / name).is_dir()]
    if needed and not found:
        raise InputError(f"{data} has none of the folders {', '.join(PAPER)}")
    return found


def steps(run: Run) -> list[Step]:
    if run.data is None:
        return []
    epochs = run.pick(2, 60, 5000)
    seeds = range(run.pick(1, 1, 5))
    return [Step(measure, (folder, seed, epochs)) for folder in folders(run.data) for seed in seeds]


if __name__ == "__main__":
    main("mutagenesis")
