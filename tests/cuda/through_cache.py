"""Get one CUDA kernel as a launch would, on a made-up GPU, and print its origin and a hash of its PTX."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
from numba.cuda import codegen, dispatcher

from gnn_numba.kernels import jit, update
from gnn_numba.kernels.cuda.instructions import twin
from tests.cuda.compile_all import Recorder

if __name__ == "__main__":
    capability, launches = (9, 0), {}
    device = Recorder("float32", launches)
    work = device.work(np.zeros(3, np.float32), 0, 1)
    device.run(update.collect, 3, work, work.partial, work.partial[0])
    kernel, signature = list(launches)[-1]
    assert kernel is twin(update.collect)
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=capability)),
        mock.patch.object(codegen.JITCUDACodegen, "magic_tuple", lambda _: capability),
        mock.patch.object(codegen.CUDACodeLibrary, "_ensure_cc", lambda _, given: given or capability),
        mock.patch.object(dispatcher._Kernel, "bind"),
    ):
        ptx = kernel.compile(signature).library.get_asm_str()
    print("loaded" if kernel.stats.cache_hits else "compiled", jit.text_digest(ptx))
