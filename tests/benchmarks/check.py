"""Fail where the working tree is slower than a git reference. This is `make bench-check`.

    python -m tests.benchmarks.check [REF or FOLDER] [--slowdown 15%]

The two trees run in processes of their own and take turns, a few milliseconds each, so that both meet the same
load. A benchmark fails only if the median of its paired ratios is too high in three pairs of fresh processes.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIRST_TURNS, LATER_TURNS, PAIRS = 12, 40, 3
_TURN = 0.002  # seconds


def serve():
    """Answer each benchmark's name with its fastest call of a turn."""
    import numba

    from tests.benchmarks.test_speed import EXPECTED, calls

    every = {f"{variant} {name}": call for variant in EXPECTED for name, call in calls(variant)[1].items()}
    for call in every.values():
        call()
    print(json.dumps(list(every)), flush=True)
    threads = numba.get_num_threads()
    for name in map(str.strip, sys.stdin):
        numba.set_num_threads(threads if name.endswith("epoch") else 1)  # one thread is steadier
        times, end = [], time.perf_counter() + _TURN
        while len(times) < 2 or time.perf_counter() < end:
            start = time.perf_counter()
            every[name]()
            times.append(time.perf_counter() - start)
        print(min(times), flush=True)


class Tree:
    def __init__(self, folder):
        command, environment = [sys.executable, "-m", "tests.benchmarks.check", "--serve"], {"PYTHONPATH": str(folder)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.folder, self.process = folder, subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes)

    def answer(self):
        if not (line := self.process.stdout.readline()):
            sys.exit(f"The benchmarks of {self.folder} did not run.")
        return json.loads(line)

    def seconds(self, name):
        print(name, file=self.process.stdin, flush=True)
        return self.answer()

    def close(self):
        self.process.communicate()


def median_ratios(before, after, names, turns):
    ratios = {name: [] for name in names}
    for turn in range(turns):
        for name in names:
            seconds = {tree: tree.seconds(name) for tree in ((before, after) if turn % 2 else (after, before))}
            ratios[name].append(seconds[after] / seconds[before])
    return {name: statistics.median(values) for name, values in ratios.items()}


def slower(reference, candidate, limit, tree=Tree):
    """The benchmarks that stay above the limit, each with its ratios; and the number that both trees have."""
    suspects, count = None, 0
    for _ in range(PAIRS):
        with contextlib.closing(tree(reference)) as before, contextlib.closing(tree(candidate)) as after:
            shared = sorted(set(before.answer()) & set(after.answer()))
            found = median_ratios(before, after, suspects or shared, LATER_TURNS if suspects else FIRST_TURNS)
        bar = limit if suspects else limit**0.5  # the first, short look only picks out suspects
        suspects, count = (
            {name: [*(suspects or {}).get(name, ()), ratio] for name, ratio in found.items() if ratio > bar},
            len(shared),
        )
        if not suspects:
            break
    return suspects, count


def exported(reference):
    """A folder with the files of a git reference. It is kept, and so are its compiled kernels."""
    if Path(reference, "gnn_numba").is_dir():
        return Path(reference).resolve()
    git = subprocess.run(
        ["git", "rev-parse", "--verify", f"{reference}^{{tree}}"], cwd=ROOT, capture_output=True, text=True
    )
    if git.returncode:
        sys.exit(f"{reference} is neither a git reference nor a copy of the project.")
    folder = ROOT / ".benchmarks" / "trees" / git.stdout.strip()
    if not folder.exists():
        archive = subprocess.run(["git", "archive", reference], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder.with_suffix(".part"), filter="data")
        folder.with_suffix(".part").rename(folder)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", nargs="?", default="HEAD")
    parser.add_argument("--slowdown", type=lambda text: float(text.rstrip("%")), default=15.0, help="in percent")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve()
    if not ((reference := exported(args.reference)) / "tests" / "benchmarks" / "check.py").exists():
        sys.exit(f"{args.reference} is older than this check.")
    found, count = slower(reference, ROOT, 1 + args.slowdown / 100)
    for name, ratios in found.items():
        print(f"{name}: {statistics.median(ratios) - 1:.0%} slower ({', '.join(f'{each:.2f}' for each in ratios)})")
    print(f"{len(found)} of {count} benchmarks are over {args.slowdown:g}% slower than {args.reference}.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
