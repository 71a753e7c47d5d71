"""Power control in an interference channel: the networks, their graphs, the sum rate, and WMMSE.

gains[..., i, j] is the power gain from transmitter j to receiver i. Powers lie in [0, 1].
"""

import math

import numpy as np
from numba import njit

from gnn_numba import Graph

NOISE = 1e-11
NEIGHBOURS = 6


def networks(count: int, links: int, seed: int) -> np.ndarray:
    """Transmitters lie in a square of side 60 √K m, each 5 to 50 m from its receiver, under Rayleigh fading."""
    rng = np.random.default_rng([seed, links])
    senders = 60 * math.sqrt(links) * (rng.random((count, links)) + 1j * rng.random((count, links)))
    receivers = senders + rng.uniform(5, 50, senders.shape) * np.exp(2j * np.pi * rng.random(senders.shape))
    distance = np.abs(receivers[:, :, None] - senders[:, None, :])
    return 1e-3 * (distance + 1) ** -3.5 * rng.exponential(size=distance.shape)


def rivals(gains: np.ndarray) -> np.ndarray:
    """For each link, those with which it exchanges the most interference. Their number does not grow with K."""
    links = gains.shape[-1]
    mutual = np.where(np.eye(links, dtype=bool), -1, gains + gains.swapaxes(1, 2))
    return np.argpartition(-mutual, min(NEIGHBOURS, links - 1) - 1, 2)[:, :, : min(NEIGHBOURS, links - 1)]


def graph_of(gains: np.ndarray) -> Graph:
    """A node for each link, labelled with its own gain, and an arc from each rival, with the gains both ways."""
    (count, links, _), j = gains.shape, rivals(gains)
    n, i = np.arange(count)[:, None, None], np.arange(links)[None, :, None]
    levels = (10 * np.log10([gains[n, i, j], gains[n, j, i]]) + 95) / 15  # decibels, brought near 0 ± 1
    own = (10 * np.log10(gains[n, i, i]) + 80) / 15
    arcs = [(n * links + j).ravel(), (n * links + i + 0 * j).ravel()]
    return Graph(arcs, own.reshape(-1, 1), levels.reshape(2, -1).T, np.repeat(np.arange(count), links))


def sum_rate(gains: np.ndarray, powers: np.ndarray) -> tuple[float, np.ndarray]:
    """The bits/s/Hz of all links of all networks, and their gradient in the powers."""
    p, own = powers.reshape(len(gains), -1).astype(float), np.einsum("nii->ni", gains)
    received = NOISE + (gains @ p[:, :, None])[:, :, 0]
    disturbed = received - own * p
    slope = ((1 / received - 1 / disturbed)[:, None, :] @ gains)[:, 0] + own / disturbed
    return float(np.log2(received / disturbed).sum()), slope.reshape(powers.shape) / math.log(2)


@njit(fastmath=True)
def wmmse(gains: np.ndarray, steps: int) -> np.ndarray:
    """Shi et al. (2011) for single antennas, from full power. v is the square root of the power."""
    links = len(gains)
    h, v, p = np.sqrt(np.diag(gains).copy()), np.ones(links), np.ones(links)
    pull, load = np.empty(links), np.empty(links)
    for _ in range(steps):
        load[:] = 0
        for i in range(links):
            received = NOISE
            for j in range(links):
                received += gains[i, j] * p[j]
            u = h[i] * v[i] / received
            wu = u / (1 - u * h[i] * v[i])
            pull[i], weight = wu * h[i], wu * u
            for j in range(links):
                load[j] += gains[i, j] * weight
        for j in range(links):
            v[j] = min(1.0, pull[j] / load[j]) if pull[j] > 1e-100 else 0.0  # subnormal numbers are slow
            p[j] = v[j] * v[j]
    return p


@njit(fastmath=True)
def local_wmmse(own: np.ndarray, others: np.ndarray, heard: np.ndarray, steps: int) -> np.ndarray:
    """The same on the model's graph: receiver i hears only others[i], with the gains heard[i]."""
    links = len(own)
    h, v, p = np.sqrt(own), np.ones(links), np.ones(links)
    pull, load = np.empty(links), np.empty(links)
    for _ in range(steps):
        load[:] = 0
        for i in range(links):
            received = NOISE + own[i] * p[i]
            for k in range(others.shape[1]):
                received += heard[i, k] * p[others[i, k]]
            u = h[i] * v[i] / received
            wu = u / (1 - u * h[i] * v[i])
            pull[i], weight = wu * h[i], wu * u
            load[i] += own[i] * weight
            for k in range(others.shape[1]):
                load[others[i, k]] += heard[i, k] * weight
        for j in range(links):
            v[j] = min(1.0, pull[j] / load[j]) if pull[j] > 1e-100 else 0.0
            p[j] = v[j] * v[j]
    return p
