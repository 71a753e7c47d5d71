"""The whole of `gnn-numba train`, beside the same job with a stock model of PyTorch Geometric. It needs ../shared/data.

    python -m tests.benchmarks.whole_train [--seeds N] [DATA ...]

The two take turns, on one thread and the file's own split. Our seconds are those of the command, from the start of
Python to its exit, with a warm cache. The peer's are those of its training alone. A ratio is the peer's ÷ ours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from gnn_numba import read
from gnn_numba.experiments.ours.peers import in_pyg
from gnn_numba.options import Options
from gnn_numba.training.evaluation import Experiment

DATA = Path(__file__).parents[3] / "shared" / "data"
PEERS = {"PROTEINS": "GCN", "minesweeper": "GraphSAGE"}
ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def ours(path, seed, *flags):
    """The seconds and the test accuracy of the command."""
    command = [sys.executable, "-m", "gnn_numba", "train", path, "--seed", str(seed), "--json", *flags]
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | ONE_THREAD, check=True, capture_output=True)
    return time.perf_counter() - start, json.loads(done.stdout)["test_accuracy"]


def theirs(path, seed):
    experiment = Experiment.usual(read(path), Options(seed=seed))
    choices = next(each for each in in_pyg.candidates(experiment.per_graph, False) if each["model"] == PEERS[path.stem])
    start = time.perf_counter()
    logits = in_pyg.train(experiment, choices, seed, experiment.choices({}))
    return time.perf_counter() - start, (logits.argmax(1) == experiment.y)[experiment.split.test].mean()


def compare(path, seeds):
    ours(path, 0, "--epochs", "20")  # fills the cache
    turns = np.array([(*theirs(path, seed), *ours(path, seed)) for seed in range(seeds)])
    their_seconds, their_accuracy, our_seconds, our_accuracy = turns.T
    ratios = their_seconds / our_seconds
    print(f"{path.stem}: {statistics.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})")
    sides = {"gnn-numba": (our_seconds, our_accuracy), PEERS[path.stem]: (their_seconds, their_accuracy)}
    for name, (seconds, accuracy) in sides.items():
        each = ", ".join(f"{share:.1%}" for share in accuracy)
        print(f"  {name}: {np.median(seconds):.1f} s, test accuracy {accuracy.mean():.1%} ({each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", metavar="DATA", help=f"any of: {', '.join(PEERS)}")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for name in args.data or PEERS:
        compare(DATA / f"{name}.npz", args.seeds)


if __name__ == "__main__":
    main()
