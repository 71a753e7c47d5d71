"""`gnn-numba gpu-report`: check a GPU against the CPU, and time it."""

import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from gnn_numba.engine.parameters import open_device
from gnn_numba.instrumentation.pages.folders import check_report_folder, write_csv
from gnn_numba.instrumentation.pages.page import Page, csv_link, literal
from gnn_numba.options import Options

from .. import gpu
from ..ours import peers
from ..report import costs
from ..runner import Run, Runner, machine
from .common import note


def _add_speed(page: Page, out: Path) -> None:
    """Time the epochs, and then the peers. The page is written in between, in case the peers crash."""
    epochs = pd.DataFrame(gpu.epochs())
    write_csv(out / "epochs.csv", epochs)
    page.add(f"Milliseconds of an epoch with {peers.STEPS} steps in each loop, as medians. Data: {csv_link('epochs')}.")
    page.table("epochs", epochs.round(2))
    page.add("## Speed against JAX and PyTorch")
    page.write(out)
    if not peers.installed():
        page.add("Not measured: it needs the extra peers-cuda12 or peers-cuda13.")
        return
    runner = Runner(Run("reduced", "cuda"), out)
    runner.experiment("peers")
    runner.finish(["peers"])
    costs.add_peers(page, pd.read_csv(out / "peers.csv"))


def run(args: Namespace) -> None:
    check_report_folder(args.out, "agreement", "result", "epochs", "peers", "environment")
    open_device(Options(backend="cuda"))
    from gnn_numba.kernels.cuda.device import description
    from gnn_numba.kernels.cuda.grid import SIMULATED

    checks = pd.DataFrame(gpu.agreement(small=SIMULATED))
    write_csv(args.out / "agreement.csv", checks)
    failed = checks.loc[checks["result"] != "agrees", "case"].tolist()
    agreeing = f"{len(checks) - len(failed)} of {len(checks)} cases agree"

    page = Page("gnn-numba on a GPU")
    facts = {"device": description()} | machine() | gpu.versions()
    page.add(literal("; ".join(f"{name} {value}" for name, value in facts.items())))
    page.add("## Agreement with the CPU")
    page.add(f"{agreeing}. Data: {csv_link('agreement')}.")
    page.table("agreement", checks.assign(error=checks["error"].map("{:.1e}".format)))
    page.add("## Speed")
    page.write(args.out)  # so that a crash in the benchmarks leaves this much
    if SIMULATED:
        page.add("Not measured, as the simulator says nothing about a GPU.")
    elif failed:
        page.add("Not measured, as some results are wrong.")
    else:
        _add_speed(page, args.out)
    page.write(args.out)

    print(f"{agreeing} with the CPU")
    for case in failed:
        print(f"  fails: {case}")
    note(args, f"wrote {args.out / 'report.html'}, which holds no data of yours and can be sent as it is")
    if failed:
        sys.exit(1)
