"""What the kernels take of an H100, from the machine code that a launch hands to the driver.

python -m tests.cuda.emulator --idle tests.cuda.builds     prints the table of docs/cuda.md
"""

import re
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.cuda.typing.typeof import typeof

from gnn_numba import GNN
from gnn_numba.instrumentation.workloads import family_graph
from gnn_numba.kernels import arcwise, factored, labels, mixing, objective, penalty, segments, stopping, update
from gnn_numba.kernels import table as table_kernels
from gnn_numba.kernels.cuda import reductions
from gnn_numba.kernels.cuda.device import CudaDevice
from tests.cuda import emulator

MULTIPROCESSORS = 132
# Of each, from NVIDIA's table for compute capability 9.0:
THREADS, BLOCKS, REGISTERS, SHARED = 2048, 32, 65536, 228 * 1024
RESERVED = 1024  # bytes of shared memory for each block


class Build(NamedTuple):
    name: str
    blocks: int
    threads: int
    shared: int
    library: object

    def _attribute(self, code):
        """The largest value of an entry in the cubin's section .nv.info."""
        found = re.findall(rb"\x04" + re.escape(bytes([code])) + rb"\x08\x00.{4}(.{4})", self.cubin, re.DOTALL)
        return max(int.from_bytes(value, "little") for value in found)

    @property
    def cubin(self):
        return bytes(self.library.get_cubin().code)

    @property
    def ptx(self):
        return emulator.ptx_file(self.library).read_text()

    @property
    def registers(self):
        return self._attribute(0x2F)

    @property
    def stack(self):
        """The bytes of local memory, where spilled registers would go."""
        return self._attribute(0x11)

    @property
    def occupancy(self):
        """The share of the GPU's thread slots that the launch can fill."""
        warps = -(-self.threads // 32)
        registers_of_warp = -(-self.registers // 8) * 8 * 32
        by_registers = REGISTERS // 4 // registers_of_warp * 4 // warps  # each quarter has its own
        by_shared = SHARED // (-(-self.shared // 128) * 128 + RESERVED)
        resident = min(BLOCKS, THREADS // self.threads, by_registers, by_shared)
        return min(resident * MULTIPROCESSORS, self.blocks) * self.threads / (MULTIPROCESSORS * THREADS)


def kernel_names():
    """The names of all kernels that a GPU can run."""
    modules = arcwise, factored, labels, mixing, objective, penalty, segments, stopping, table_kernels, update
    tiled = {each.body.__name__ for module in modules for each in vars(module).values() if hasattr(each, "panels")}
    compiled = (each for each in vars(reductions).values() if hasattr(each, "forall"))
    return tiled | {each.__name__ for each in compiled if not each.targetoptions.get("device")}


def builds_of(job):
    """The largest launch of each compiled kernel in a call of `job`."""
    found = {}
    launch = CudaDevice.launch

    def record(device, kernel, blocks, threads, shared, *args):
        launch(device, kernel, blocks, threads, shared, *args)
        if blocks:
            library = kernel.overloads[tuple(map(typeof, args))].library
            build = Build(kernel.py_func.__name__, blocks, int(np.prod(threads)), shared, library)
            found[library] = max(build, found.get(library, build), key=lambda each: each.blocks)

    with mock.patch.object(CudaDevice, "launch", record):
        job()
    return list(found.values())


def default_fit():
    """The default model, on 200,000 nodes with 4 labels and some hubs."""
    graph = family_graph("power-law", 200_000, 1_600_000, node_label_dim=4, arc_label_dim=0)
    GNN(backend="cuda").fit(graph, np.arange(graph.num_nodes) % 2, epochs=1, progress=False)


def table(builds):
    lines = ["| Kernel | Threads in a block | Registers | Shared bytes | Occupancy |", "|---|---|---|---|---|"]
    largest = {each.name: each for each in sorted(builds, key=lambda each: each.blocks)}
    for each in (largest[name] for name in dict.fromkeys(each.name for each in builds)):
        name = re.sub("loss_gradient.*", "loss_gradient", each.name)
        lines.append(f"| `{name}` | {each.threads} | {each.registers} | {each.shared:,} | {each.occupancy:.0%} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(builds_of(default_fit)))
