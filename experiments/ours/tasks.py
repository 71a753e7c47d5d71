"""The tasks on which models of different depths are compared. Each has three parts, a loss and a score in percent."""

import functools
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from gnn_numba import GNN, ConvergenceError, Graph
from gnn_numba.experiments import generators, power_control
from gnn_numba.model import snapshot_of
from gnn_numba.training import prediction, recipes
from gnn_numba.training.recipes import with_hops

PUBLIC = {"Cora": "cora.npz", "minesweeper": "minesweeper.npz"}
GENERATED = ("subgraph matching", "power control", "chains")
CHAIN_LENGTH = 32
LINKS = 20
"""Of each network in power control."""


class TaskPart(NamedTuple):
    """A graph, the nodes of it that count, and what is known of them: their classes, or a network's gains."""

    graph: Graph
    rows: np.ndarray
    truth: np.ndarray


class Task(ABC):
    """Data to train on, to choose by, and to test on."""

    outputs: int
    options: recipes.Choices = {}
    """Those that our model needs for this task."""

    def __init__(self, train: TaskPart, validation: TaskPart, test: TaskPart) -> None:
        self.train = train
        self.validation = validation
        self.test = test

    @abstractmethod
    def loss(self, outputs: np.ndarray, part: TaskPart) -> tuple[float, np.ndarray]:
        """The loss of raw outputs, summed over the part's rows, and its gradient."""

    @abstractmethod
    def score(self, outputs: np.ndarray, part: TaskPart) -> float:
        """In percent. Higher is better."""

    @abstractmethod
    def _data(self) -> dict[str, Any]:
        """The arguments of `fit` that give it the training and the validation part."""

    def constant_score(self, part: TaskPart) -> float:
        """The best score of one answer for all nodes: the largest class, or full power."""
        answers = 30 * np.eye(self.outputs)[:, None]
        return max(self.score(each.repeat(part.graph.num_nodes, 0), part) for each in answers)

    @functools.cached_property
    def shape(self) -> recipes.Shape:
        """What `gnn-numba train` would choose its settings by."""
        graph, rows, _ = self.train
        shape = recipes.Shape(graph.node_label_dim, len(rows), False, classes=self.outputs > 1)
        return with_hops(shape, graph, np.ones(graph.num_nodes, bool))

    def fit(self, choices: recipes.Choices, seed: int, most_epochs: int | None = None) -> GNN:
        """Our model, trained with these choices."""
        options, settings = recipes.applied(choices | self.options | {"seed": seed})
        settings = replace(settings, epochs=min(settings.epochs, most_epochs or settings.epochs))
        model = GNN(**vars(options))
        model.fit(**self._data(), **vars(settings), progress=False)
        return model

    def score_of(self, model: GNN, part: TaskPart) -> float:
        """The score of our model. One whose states overflow scores as a guess does."""
        try:
            _, outputs = prediction.outputs(snapshot_of(model), part.graph)
        except ConvergenceError:
            return self.constant_score(part)
        return self.score(outputs, part)


class Classification(Task):
    """A class for each node, scored by accuracy."""

    def __init__(self, train: TaskPart, validation: TaskPart, test: TaskPart) -> None:
        super().__init__(train, validation, test)
        self.outputs = int(train.truth.max()) + 1

    def loss(self, outputs: np.ndarray, part: TaskPart) -> tuple[float, np.ndarray]:
        log_chances = log_softmax(outputs[part.rows], axis=1)
        is_right = np.eye(self.outputs)[part.truth[part.rows]]
        gradient = np.zeros_like(outputs)
        gradient[part.rows] = np.exp(log_chances) - is_right
        return float(-(log_chances * is_right).sum()), gradient

    def score(self, outputs: np.ndarray, part: TaskPart) -> float:
        predicted = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0
        return 100 * float(np.mean((predicted == part.truth)[part.rows]))

    def _data(self) -> dict[str, Any]:
        graph, rows, y = self.train
        held_out = {
            "validation_data": (self.validation.graph, self.validation.truth),
            "validation": self.validation.rows,
        }
        return {"graph": graph, "y": y, "train": rows} | held_out


class PowerControl(Task):
    """A power for each link, as the sigmoid of its output. The score is the sum rate, as a share of WMMSE's."""

    outputs = 1
    options = {"outputs": 1, "optimizer": "adam", "weight_decay": 0.0}

    def loss(self, outputs: np.ndarray, part: TaskPart) -> tuple[float, np.ndarray]:
        powers = expit(outputs)
        rate, slope = power_control.sum_rate(part.truth, powers)
        return -rate, -slope * powers * (1 - powers)

    def score(self, outputs: np.ndarray, part: TaskPart) -> float:
        return -100 * self.loss(outputs, part)[0] / self._rate_of_wmmse[part.graph]

    @functools.cached_property
    def _rate_of_wmmse(self) -> dict[Graph, float]:
        rates = {}
        for graph, _, gains in (self.validation, self.test):
            powers = np.array([power_control.wmmse(network, 100) for network in gains])
            rates[graph] = power_control.sum_rate(gains, powers)[0]
        return rates

    def _data(self) -> dict[str, Any]:
        parts = {part.graph: part for part in (self.train, self.validation)}

        def loss(outputs: np.ndarray, graph: Graph) -> tuple[float, np.ndarray]:
            return self.loss(outputs, parts[graph])

        return {"graph": self.train.graph, "loss": loss, "validation_data": (self.validation.graph, None)}


def chains(length: int, undirected: bool = False, seed: int = 0) -> Task:
    """The chains of Gu et al. (2020), with 5% of the nodes to train on, 10% to validate on, and the rest to test."""
    graph, y = generators.chains(length, undirected)
    shuffled = np.random.default_rng(seed).permutation(graph.num_nodes)
    parts = np.split(shuffled, [graph.num_nodes // 20, 3 * graph.num_nodes // 20])
    return Classification(*(TaskPart(graph, np.sort(rows), y) for rows in parts))


def _subgraph_matching(graphs: int) -> Task:
    """The paper's task with a pattern of 7 nodes in graphs of 14, split in thirds."""
    whole, y = generators.subgraph_matching(3 * graphs, 14, 7, seed=0)
    thirds = (whole.graph_index // graphs == k for k in range(3))
    return Classification(
        *(TaskPart(whole.subgraph(each), np.arange(each.sum()), (y[each] > 0) * 1) for each in thirds)
    )


def _power_control(networks: int) -> Task:
    parts = (power_control.networks(networks, LINKS, seed) for seed in range(3))
    return PowerControl(
        *(TaskPart(power_control.graph_of(gains), np.arange(networks * LINKS), gains) for gains in parts)
    )


def _public(path: Path) -> Task:
    with np.load(path) as data:
        graph = Graph(data["edge_index"], data["x"].astype(np.float32))
        masks = (data[f"{name}_mask"] for name in ("train", "val", "test"))
        return Classification(*(TaskPart(graph, np.flatnonzero(mask), data["y"].astype(int)) for mask in masks))


def at_hand(data: Path | None) -> list[str]:
    """The names of the tasks that can run: the public ones that the folder has, and the generated ones."""
    return [*(name for name, file in PUBLIC.items() if data and (data / file).exists()), *GENERATED]


@functools.cache
def named(name: str, graphs: int, data: Path | None = None) -> Task:
    """A task. One that is a set of generated graphs has so many in each part."""
    if data is not None and name in PUBLIC:
        return _public(data / PUBLIC[name])
    if name == "chains":
        return chains(CHAIN_LENGTH)
    return _power_control(graphs) if name == "power control" else _subgraph_matching(graphs)
