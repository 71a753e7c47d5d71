"""Learn power control without targets, on networks of 20 links, and use it on networks of 300."""

import numpy as np

from gnn_numba import GNN
from gnn_numba.experiments.power_control import graph_of, networks, sum_rate, wmmse

gains = networks(count=200, links=20, seed=0)


def loss(powers: np.ndarray) -> tuple[float, np.ndarray]:
    rate, slope = sum_rate(gains, powers)
    return -rate, -slope


model = GNN(outputs=1, output_activation="sigmoid")
model.fit(graph_of(gains), loss=loss, optimizer="adam", epochs=300)

large = networks(count=5, links=300, seed=1)
ours = sum_rate(large, model.predict(graph_of(large)))[0]
theirs = sum_rate(large, np.array([wmmse(each, 100) for each in large]))[0]
print(f"{ours / theirs:.3f} of WMMSE's sum rate")
