"""`gnn-numba compile`: fill the cache of kernels ahead of time, as for an image or a cluster."""

import time
from argparse import Namespace
from concurrent.futures import as_completed
from itertools import product

from gnn_numba.options import KINDS

from ..precompile import compile_kind
from ..runner import Step, process_pool
from .common import note


def run(args: Namespace) -> None:
    start = time.monotonic()
    jobs = dict.fromkeys(product(args.kind or KINDS, args.dtype or ["float32"], sorted({False, args.costs})))
    pool = process_pool()
    try:
        futures = {pool.submit(Step(compile_kind, job)): job for job in jobs}
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            kind, dtype, counted = futures[future]
            note(args, f"{done} of {len(jobs)}: the {kind} model in {dtype}{', with counting' if counted else ''}")
    finally:
        pool.shutdown(cancel_futures=True)
    note(args, f"the kernels are ready, after {time.monotonic() - start:.0f} s")
