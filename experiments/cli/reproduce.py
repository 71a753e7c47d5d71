"""`gnn-numba reproduce`: run the experiments, and write the report."""

from argparse import Namespace
from contextlib import ExitStack, closing

from gnn_numba import InputError, storage
from gnn_numba.engine.parameters import open_device
from gnn_numba.instrumentation.pages.folders import check_report_folder
from gnn_numba.options import Options

from ..ours import benchmarks, peers
from ..paper_learning import mutagenesis
from ..report.build import LINKED_PAGES, build
from ..runner import NAMES, Run, Runner, Step
from ..workloads import VARIANTS
from .common import note
from .compile import compile_training

_ONLY_IN_FULL = ("estimates", "traffic", "peers", "benchmarks")  # unless asked for by name


def _experiments(args: Namespace) -> list[str]:
    """The names of the experiments to run, in their usual order."""
    if args.rebuild:
        return []
    if args.only:
        return [name for name in NAMES if name in args.only]
    return [name for name in NAMES if args.full or name not in _ONLY_IN_FULL]


def _check(args: Namespace, names: list[str]) -> None:
    """Refuse what cannot be done, before any experiment starts."""
    check_report_folder(args.out, "environment", "gnn_numba", "claims", "exponents", *names, *LINKED_PAGES)
    if args.rebuild and not (args.out / "environment.csv").exists():
        raise InputError(f"{args.out} has no environment.csv, so there is no run to rebuild the report from")
    if args.backend == "cuda":
        open_device(Options(backend="cuda"))
    if args.data and (not benchmarks.files(args.data) or (args.only and "mutagenesis" in names)):
        mutagenesis.folders(args.data, needed=True)
    if args.only and "benchmarks" in names and not (benchmarks.installed() and benchmarks.files(args.data)):
        files = ", ".join(f"{name}.npz" for name in benchmarks.SETS)
        raise InputError(
            f"the benchmarks experiment needs --data DIR with any of {files}, "
            "and PyTorch Geometric: in the project's folder, run pip install '.[peers]'"
        )
    if args.only and "peers" in names and not peers.installed():
        raise InputError(
            "the peers experiment needs JAX and PyTorch: in the project's folder, run pip install '.[peers]'"
        )
    if args.only and "mutagenesis" in names and not args.data:
        note(args, "mutagenesis is not run: it needs --data DIR (see docs/experiments.md)")


def run(args: Namespace) -> None:
    names = _experiments(args)
    with ExitStack() as held:
        with args.comm.sharing_errors():
            _check(args, names)
            if args.comm.rank == 0:
                args.out.mkdir(parents=True, exist_ok=True)
                held.enter_context(storage.reserved(args.out))
        _reproduce(args, names)


def _reproduce(args: Namespace, names: list[str]) -> None:
    runner = Runner(Run("full" if args.full else "reduced", args.backend, args.data), args.out, args.comm)
    with closing(runner):
        if len(names) > 1:
            runner.prepare([Step(compile_training, (list(VARIANTS.values()), counted)) for counted in (False, True)])
        for name in names:
            runner.experiment(name)
    if args.comm.rank == 0:
        claims = build(args.out)
        runner.finish(names)
        for row in claims.itertuples():
            print(f"{row.verdict:<14}{row.claim}")
        note(args, f"wrote {args.out / 'report.html'}")
