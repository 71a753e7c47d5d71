"""Launches whose arguments are bound once."""

import gc

import numpy as np

from gnn_numba.kernels import update
from gnn_numba.kernels.cpu.device import CpuDevice

ROWS = 300


def test_a_kept_call_follows_its_arguments():
    device = CpuDevice("float64")
    plan, work = device.plan(ROWS), device.work(device.zeros((1,)), 0, ROWS)
    state = device.zeros((2, ROWS))
    weights = [device.zeros((ROWS,)) for _ in range(7)]  # more than are kept
    settings = (0.0, 1.0)
    gradient = np.ones(ROWS)
    for _ in range(3):
        for each in weights:
            for _ in range(2):
                device.run(update.sgd, plan, work, each, gradient, state, settings)
    assert (np.array(weights) == -6).all()
    for k in range(20):  # each of these could take the address of the one before
        device.run(update.sgd, plan, work, weights[0], np.full(ROWS, 1.0 * k), state, (0.0, 2.0 * k))
        gc.collect(0)
    assert (weights[0] == -6 - sum(2 * k * k for k in range(20))).all()
