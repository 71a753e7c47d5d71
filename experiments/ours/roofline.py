"""Each instruction against this machine's measured peak flops and bandwidth, on one thread and on all."""

import numpy as np

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main, on_threads
from gnn_numba.experiments.workloads import STILL, fixed_model, own_cache, with_offenders
from gnn_numba.instrumentation import profile
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.launches import start_threads, tiled
from gnn_numba.kernels.cpu.memory import at, view
from gnn_numba.kernels.cpu.simd import LINE, fma, like, load, store
from gnn_numba.kernels.layout import Array, Kernel, Tile

TIMED = True
TANH_FLOPS = 19
"""What the float32 tanh executes: 8 fused multiply-adds, 2 multiplications and a division."""
_CHAINS = 6
_ROUNDS = 100_000
_PASSES = 2000


@tiled(panels=0)
def _multiply_add(tile: Tile, rows: Array) -> None:
    """Run independent chains of fused multiply-adds that never leave the registers."""
    block = at(view(rows), tile.start, 0)
    a = load(LINE, block, 0, 0)
    b = load(LINE, block, 1, 0)
    c = load(LINE, block, 2, 0)
    d = load(LINE, block, 3, 0)
    e = load(LINE, block, 4, 0)
    f = load(LINE, block, 5, 0)
    k = like(a, 0.5)
    for _ in range(_ROUNDS):
        a = fma(a, k, k)
        b = fma(b, k, k)
        c = fma(c, k, k)
        d = fma(d, k, k)
        e = fma(e, k, k)
        f = fma(f, k, k)
    store(block, 0, 0, a + b + c + d + e + f)


@tiled(panels=0)
def _stream(tile: Tile, rows: Array, passes: int) -> None:
    """Read a tile in order, several times over: from memory once, and then from the first-level cache."""
    block = at(view(rows), tile.start, 0)
    a = load(LINE, block, 0, 0)
    b = load(LINE, block, 1, 0)
    c = load(LINE, block, 2, 0)
    d = load(LINE, block, 3, 0)
    for _ in range(passes):
        for r in range(0, tile.size, 4):
            a, b = a + load(LINE, block, r, 0), b + load(LINE, block, r + 1, 0)
            c = c + load(LINE, block, r + 2, 0)
            d = d + load(LINE, block, r + 3, 0)
    store(tile.scratch, 0, 0, a + b + c + d)


def _best_seconds(kernel: Kernel, rows: int, *args: int) -> float:
    """The shortest of six runs of a kernel over so many rows of one cache line each."""
    device = CpuDevice("float32")
    work = device.work(device.zeros((64,)), 1, rows)
    table = np.ones((rows, LINE.single), np.float32)
    seconds: list[float] = []
    for _ in range(6):
        with device.timing(seconds.append):
            device.run(kernel, device.plan(rows), work, table, *args)
    return min(seconds)


def _roofs(streamed: int) -> dict[str, float]:
    """The peak flops, and the bandwidths of memory (over `streamed` rows) and of the first-level cache."""
    few_rows = 64 * CpuDevice.tile
    row_bytes = 4 * LINE.single
    return {
        "peak_flops": 64 * 2 * _CHAINS * LINE.single * _ROUNDS / _best_seconds(_multiply_add, few_rows),
        "bandwidth": row_bytes * streamed / _best_seconds(_stream, streamed, 1),
        "cache_bandwidth": row_bytes * few_rows * _PASSES / _best_seconds(_stream, few_rows, _PASSES),
    }


def _traffic(model: GNN, task: generators.Labelled) -> dict[str, int]:
    """Each instruction's bytes from main memory in a second epoch, through a simulation of this machine's caches."""
    table = profile(model, *task, 2, cache=own_cache(), **STILL)
    return table[table["epoch"] == 2].set_index("instruction")["memory_bytes"].to_dict()


def measure(nodes: int, streamed: int, repeat: int, with_traffic: bool) -> Rows:
    """Profile two models on a graph of so many nodes. Returns a row for each instruction and number of threads."""
    task = generators.regression(nodes, 8 * nodes, 4, "random")
    most = start_threads()
    rows = []
    for variant in ("factored", "nonlinear"):
        model = with_offenders(fixed_model(variant, 8, 16), task, 0.01)
        traffic = _traffic(model, task) if with_traffic else {}
        for threads in sorted({1, min(2, most), most}):
            with on_threads(threads):
                table = profile(model, *task, 1)
                roofs = _roofs(streamed)
            known = {"model": variant, "nodes": nodes, "threads": threads, "seed": 0, "repeat": repeat}
            table = table.assign(**known, **roofs)
            table["bytes"] = table["bytes_read"] + table["bytes_written"]
            table["memory_bytes"] = table["instruction"].map(traffic)
            figures = ["instruction", "executions", "flops", "activations", "seconds", "bytes", "memory_bytes"]
            rows += table[[*known, *roofs, *figures]].to_dict("records")
    return rows


def steps(run: Run) -> list[Step]:
    """One `measure` for each repetition, at the sizes of this run."""
    nodes = run.pick(500, 30_000, 100_000)
    streamed = run.pick(2**12, 2**22, 2**23)
    simulates = run.pick(True, False, True)  # the kernels that feed the simulated cache take long to compile
    # The traffic is the same in every repeat.
    return [Step(measure, (nodes, streamed, repeat, simulates and repeat == 0)) for repeat in range(run.pick(1, 1, 7))]


if __name__ == "__main__":
    main("roofline")
