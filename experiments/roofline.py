"""Each instruction against this machine's measured peak flops and bandwidth, on one thread and on all."""

import time

import numba
import numpy as np

from experiments import generators
from experiments.runner import Rows, Run, Step, main
from experiments.workloads import fixed_model, typical_epoch, with_offenders
from gnn_numba.engine.schedules import Job
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.memory import at, view
from gnn_numba.kernels.cpu.simd import LINE, fma, like, load, store
from gnn_numba.kernels.cpu.threads import start_threads
from gnn_numba.kernels.cpu.tiling import tiled
from gnn_numba.kernels.layout import Array, Kernel, Tile
from instrumentation.profiling import problem_of
from instrumentation.traffic import bytes_moved

TIMED = True
TANH_FLOPS = 19
"""What the float32 tanh executes: 8 fused multiply-adds, 2 multiplications and a division."""
_CHAINS, _ROUNDS = 6, 100_000


@tiled(panels=0)
def _multiply_add(tile: Tile, rows: Array) -> None:
    """Independent chains of fused multiply-adds that never leave the registers."""
    block = at(view(rows), tile.start, 0)
    a, b, c = load(LINE, block, 0, 0), load(LINE, block, 1, 0), load(LINE, block, 2, 0)
    d, e, f = load(LINE, block, 3, 0), load(LINE, block, 4, 0), load(LINE, block, 5, 0)
    k = like(a, 0.5)
    for _ in range(_ROUNDS):
        a, b, c, d, e, f = fma(a, k, k), fma(b, k, k), fma(c, k, k), fma(d, k, k), fma(e, k, k), fma(f, k, k)
    store(block, 0, 0, a + b + c + d + e + f)


@tiled(panels=0)
def _stream(tile: Tile, rows: Array) -> None:
    """Read memory once, in order."""
    block = at(view(rows), tile.start, 0)
    acc = load(LINE, block, 0, 0)
    for r in range(1, tile.size):
        acc += load(LINE, block, r, 0)
    store(tile.scratch, 0, 0, acc)


def _best_seconds(kernel: Kernel, rows: int) -> float:
    device, times = CpuDevice("float32"), []
    work, table = device.work(device.zeros((64,)), 1, rows), np.ones((rows, LINE.single), np.float32)
    for _ in range(6):
        start = time.perf_counter()
        device.run(kernel, device.plan(rows), work, table)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(nodes: int, streamed: int, repeat: int) -> Rows:
    task, most, rows = generators.regression(nodes, 8 * nodes, 4, "random"), start_threads(), []
    try:
        for variant in ("factored", "nonlinear"):
            model = with_offenders(fixed_model(variant, 8, 16), task, 0.01)
            moved = bytes_moved(Job.of(problem_of(model, *task).architecture, task.graph))
            for threads in sorted({1, min(2, most), most}):
                numba.set_num_threads(threads)
                peak = 64 * 2 * _CHAINS * LINE.single * _ROUNDS / _best_seconds(_multiply_add, 64 * CpuDevice.tile)
                known: dict[str, object] = {
                    "model": variant,
                    "nodes": nodes,
                    "threads": threads,
                    "seed": 0,
                    "repeat": repeat,
                }
                known |= {
                    "peak_flops": peak,
                    "bandwidth": 4 * LINE.single * streamed / _best_seconds(_stream, streamed),
                }
                for row in typical_epoch(model, task, 2)[
                    ["instruction", "executions", "flops", "activations", "seconds"]
                ].to_dict("records"):
                    rows.append(known | row | {"bytes": row["executions"] * moved.get(row["instruction"], np.nan)})
    finally:
        numba.set_num_threads(most)
    return rows


def steps(run: Run) -> list[Step]:
    return [
        Step(measure, (run.pick(500, 30_000, 100_000), run.pick(2**12, 2**22, 2**23), repeat))
        for repeat in range(run.pick(1, 1, 7))
    ]


if __name__ == "__main__":
    main("roofline")
