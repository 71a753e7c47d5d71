"""Each instruction's traffic from main memory: against our bound on it, and beside the seconds that it takes.

The bounds are for data that does not fit the cache, so the sweeps of N, E and s simulate a small one. The sweep NE
grows the graph from within this machine's own cache to far beyond it, and is timed on one thread.
"""

from gnn_numba.experiments import generators
from gnn_numba.experiments.runner import Run, Step, main, on_threads
from gnn_numba.experiments.workloads import STILL, VARIANTS, fixed_model, own_cache, with_offenders
from gnn_numba.instrumentation import Cache, profile
from gnn_numba.instrumentation.formulas.bounds import traffic_bounds
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.profiling import problem_of

TIMED = True
SMALL_CACHE = Cache(sizes=2**19)
"""It holds the weights and a thread's scratch panels, and little else."""
STEPS = 2
"""The steps of each loop."""
_SLOTS = 16
_OFFENDING = 0.02
_FIGURES = ["instruction", "executions", "flops", "activations", "seconds"]


def _profile(variant: str, nodes: int, arcs: int, s: int, epochs: int, cache: Cache | None) -> Rows:
    """A row for each instruction of the last epoch."""
    task = generators.regression(nodes, arcs)
    model = with_offenders(fixed_model(variant, s, hi=8, steps=STEPS, max_neighbours=_SLOTS), task, _OFFENDING)
    table = profile(model, *task, epochs, cache=cache, **STILL)
    table = table[table["epoch"] == epochs]
    columns = _FIGURES
    if cache is not None:
        bounds = traffic_bounds(problem_of(model, *task).jobs()[0], table["offending_arcs"].iloc[0], cache.line)
        table = table.assign(bound=table["instruction"].map(bounds) * table["executions"], cache_bytes=cache.sizes[-1])
        columns = [*_FIGURES, "memory_bytes", "bound", "cache_bytes"]
    setting = {"model": variant, "N": nodes, "E": arcs, "s": s, "seed": 0}
    return [setting | row for row in table[columns].to_dict("records")]


def against_bound(variant: str, sweep: str, nodes: int, arcs: int, s: int) -> Rows:
    """One point of the sweep of N, E or s, in the small cache."""
    size = {"N": nodes, "E": arcs, "s": s}[sweep]
    rows = _profile(variant, nodes, arcs, s, epochs=1, cache=SMALL_CACHE)
    return [{"sweep": sweep, "size": size, "repeat": 0} | row for row in rows]


def against_seconds(variant: str, nodes: int, repeat: int) -> Rows:
    """One point of the sweep NE, in a second epoch. The traffic is the same in every repeat, so the first has it."""
    with on_threads(1):
        rows = _profile(variant, nodes, 4 * nodes, s=8, epochs=2, cache=None if repeat else own_cache())
    return [{"sweep": "NE", "size": nodes, "repeat": repeat} | row for row in rows]


def steps(run: Run) -> list[Step]:
    """The points of all four sweeps. Only the full run has the positional and the linear model."""
    variants = list(VARIANTS) if run.mode == "full" else ["nonlinear", "factored"]
    unit = run.pick(2**6, 2**15, 2**16)  # of nodes
    sizes = [
        *(("N", k * unit, 4 * unit, 4) for k in (1, 2, 4)),
        *(("E", unit, k * unit, 4) for k in (1, 2, 4)),
        *(("s", unit, unit, s) for s in (4, 8, 16)),
    ]
    planned = [Step(against_bound, (variant, *size)) for variant in variants if variant != "factored" for size in sizes]
    for repeat in range(run.pick(1, 1, 3)):
        for power in run.pick((6, 7, 8), (13, 15, 17), (13, 15, 17, 18, 19)):
            planned += [Step(against_seconds, (variant, 2**power, repeat)) for variant in variants]
    return planned


if __name__ == "__main__":
    main("traffic")
