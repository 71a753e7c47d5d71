"""What the factored schedule stores on the CPU, which depends on the job's size. `factored.py` has the symbols."""

import numpy as np

from gnn_numba.engine.buffers import Allocate
from gnn_numba.engine.fused_step import PaddedRows
from gnn_numba.engine.job import Job, lanes, padded

KEPT_SLOPES = 2**28
"""Up to this many bytes, tanh′ is kept for each arc. Beyond, each step of BACKWARD computes it again."""
CACHED_SLOPES = 2**20
"""The same in the exponential form without arc labels. There it is quicker to compute than to fetch from beyond L2."""
EXPONENTIALS_FROM = 2**12
"""The arcs that it takes for the exponential form to repay its launches. `predictor.py` takes only smaller graphs."""


def may_use_exponentials(job: Job) -> bool:
    """Whether the exponential form of tanh would save time, and its rounding cannot delay a loop.

    tanh(p + q) = 1 − 2 / (1 + exp(2p) exp(2q)), so an arc takes a division, and the exponentials are taken once a node.
    """
    tol_is_near_rounding = 0 < job.options.tol < 512 * np.finfo(job.options.dtype).eps
    return job.arcs >= max(EXPONENTIALS_FROM, 2 * job.nodes) and not tol_is_near_rounding


def keeps_slopes(job: Job) -> bool:
    """Whether `jacobian` stores tanh′ for each arc."""
    size = job.arcs * padded(job.options.hidden[0], job.options) * job.itemsize
    is_quick_to_compute = may_use_exponentials(job) and not job.labelled_arcs
    limit = min(KEPT_SLOPES, CACHED_SLOPES) if is_quick_to_compute else KEPT_SLOPES
    return job.training and size <= limit


class FactoredBuffers:
    """The terms of the equations above, and the weights, in rows that are padded to whole vectors."""

    def __init__(self, job: Job, zeros: Allocate) -> None:
        options = job.options
        s, hi = options.state_dim, options.hidden[0]
        state_row, hidden_row = padded(s, options), padded(hi, options)
        self.P = zeros((job.nodes, hidden_row))
        self.Q = zeros((job.nodes, hidden_row))
        self.U = zeros((job.nodes, hidden_row))
        self.R = zeros((job.labelled_arcs, hidden_row))
        self.spare = zeros((job.nodes, hidden_row))
        self.slopes = zeros((job.arcs if keeps_slopes(job) else 0, hidden_row))
        """1 − T_a² at the fixed point."""
        self.W1_transposed = zeros((hi, state_row))
        self.W_x_transposed = zeros((s, hidden_row))
        self.W_x = zeros((hi, state_row))
        self.W1 = zeros((s, hidden_row))
        self.b1 = zeros((1, state_row))
        self.zero_row = zeros((1, max(state_row, hidden_row)))
        self.padded = PaddedRows(job, zeros)
        if job.training:
            self.V = zeros((job.nodes, hidden_row))
            """W1ᵀ z_n, which BACKWARD's neighbours read as FORWARD's read P."""
            # For the bounds of `kernels/cpu/norms.py`:
            self.powers = zeros((s, state_row)), zeros((s, state_row))
            self.factors = zeros((2, s, hi + 1))
            self.paths = zeros((state_row // lanes(options), (s + 1) // 2, hi, 2 * lanes(options)))
