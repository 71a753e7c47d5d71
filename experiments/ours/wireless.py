"""Power control with the sum rate as the loss: the rate and the cost of the model beside those of WMMSE."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from gnn_numba import GNN, Graph, Status
from gnn_numba.experiments.power_control import graph_of, local_wmmse, networks, rivals, sum_rate, wmmse
from gnn_numba.experiments.runner import Run, Step, main, on_threads
from gnn_numba.instrumentation import count, profile
from gnn_numba.instrumentation.pages.folders import Rows

TIMED = True
TRAINED_AT = 20
"""The links of each network that the model is trained on."""
STEPS = 100
"""The steps of a full run of WMMSE."""
STOPPED_WMMSE = "WMMSE, stopped at the model's rate"
LOCAL_WMMSE = "WMMSE on the model's graph"
_TRAINING, _VALIDATION, _TEST = range(3)  # added to 3 × the seed, so that no two sets share a network


def trained(size: int, epochs: int, seed: int) -> GNN:
    """A model that was trained to raise the sum rate of `size` networks."""
    training_gains = networks(size, TRAINED_AT, 3 * seed + _TRAINING)
    validation_gains = networks(size // 4, TRAINED_AT, 3 * seed + _VALIDATION)
    training = graph_of(training_gains)
    validation = graph_of(validation_gains)
    gains_of = {training: training_gains, validation: validation_gains}

    def loss(powers: np.ndarray, graph: Graph) -> tuple[float, np.ndarray]:
        rate, slope = sum_rate(gains_of[graph], powers)
        return -rate, -slope

    model = GNN(outputs=1, output_activation="sigmoid", seed=seed)
    model.fit(
        training,
        None,
        epochs=epochs,
        optimizer="adam",
        loss=loss,
        validate_every=10,
        validation_data=(validation, None),
        progress=False,
    )
    return model


def _latency(call: Callable[[], object]) -> float:
    """The seconds of the fastest of 7 calls, after one that warms up. WMMSE is serial, so all get one thread."""
    with on_threads(1):
        call()
        return min(timeit.repeat(call, number=1, repeat=7))


def _rate(gains: np.ndarray, powers: np.ndarray) -> float:
    return sum_rate(gains, powers)[0]


def _of_model(model: GNN, gains: np.ndarray) -> dict[str, float]:
    """The model's rate on all the networks, and its cost on the first."""
    graphs = [graph_of(each[None]) for each in gains]
    powers = np.array([model.predict(graph) for graph in graphs])
    costs = profile(model, graphs[0], inference=True)
    fresh = [graph_of(gains[:1]) for _ in range(8)]  # one for each call, as a graph keeps its sorted arcs
    return {
        "rate": _rate(gains, powers),
        "converged": all(model.diagnose(graph).status == Status.CONVERGED for graph in graphs),
        "steps": costs.loc[costs["instruction"] == "transition", "executions"].item(),
        "flops": costs["flops"].sum(),
        "activations": costs["activations"].sum(),
        "seconds": _latency(lambda: model.predict(fresh.pop())),
        "setup_seconds": _latency(lambda: graph_of(gains[:1])),
    }


def _local_inputs(gains: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `local_wmmse` for one network."""
    others = rivals(gains[None])[0].copy()
    return np.diag(gains).copy(), others, np.take_along_axis(gains, others, 1)


def _of_wmmse(gains: np.ndarray, local: bool = False, goal: float | None = None) -> dict[str, float]:
    """WMMSE's rate and cost after all its steps, or after the fewest that reach the rate `goal`."""
    kernel = local_wmmse if local else wmmse
    inputs = [_local_inputs(each) if local else (each,) for each in gains]
    step_counts = [STEPS] if goal is None else [*range(1, 20), *range(20, STEPS + 1, 5)]
    for steps in step_counts:
        rate = _rate(gains, np.array([kernel(*each, steps) for each in inputs]))
        if goal is not None and rate >= goal:
            break
    cost = count(kernel, *inputs[0], steps)
    return {
        "rate": rate,
        "steps": steps,
        "flops": cost.flops,
        "activations": cost.activations,
        "seconds": _latency(partial(kernel, *inputs[0], steps)),
        "setup_seconds": _latency(partial(_local_inputs, gains[0])) if local else 0.0,
    }


def measure(size: int, epochs: int, link_counts: tuple[int, ...], tested_links: int, seed: int) -> Rows:
    """A row for each method at each number of links K. Its `rate` is a share of that of a full run of WMMSE."""
    model = trained(size, epochs, seed)
    rows = []
    for links in link_counts:
        gains = networks(max(2, tested_links // links), links, 3 * seed + _TEST)
        results = {"model": _of_model(model, gains), "WMMSE": _of_wmmse(gains)}
        model_rate = results["model"]["rate"]
        results[STOPPED_WMMSE] = _of_wmmse(gains, goal=model_rate)
        results[LOCAL_WMMSE] = _of_wmmse(gains, local=True, goal=model_rate)
        results["full power"] = {"rate": _rate(gains, np.ones(gains.shape[:2]))}
        for method, result in results.items():
            row = {"method": method, "K": links, "networks": len(gains), "seed": seed} | result
            row["rate"] = result["rate"] / results["WMMSE"]["rate"]
            rows.append(row)
    return rows


def steps(run: Run) -> list[Step]:
    size = run.pick(8, 100, 500)
    epochs = run.pick(3, 300, 1000)
    link_counts = run.pick((10, 30), (10, 30, 100), (10, 30, 100, 300, 1000))
    tested_links = run.pick(20, 1000, 4000)
    return [Step(measure, (size, epochs, link_counts, tested_links, seed)) for seed in range(run.pick(1, 1, 3))]


if __name__ == "__main__":
    main("wireless")
