"""Launch CUDA kernels without numba-cuda's dispatcher, which types and unpacks every argument again at each launch.

Here an array is unpacked once, and a launch is kept for as long as its arguments recur. It ends in the same call as
numba-cuda's own.
"""

import functools
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from numba import cuda

from gnn_numba.kernels._numba.support import require_attributes
from gnn_numba.kernels.layout import Array, Kernel

_dispatcher: Any = cuda.dispatcher
require_attributes(_dispatcher, "launch", "LaunchConfig", "typeof", "driver")
_DEVICE_ARRAY = cuda.devicearray.DeviceNDArray
_KEPT = 1024  # launches


def _unpacked(array: Array) -> tuple[str, tuple[int, ...]]:
    """The name of an array's type, and the parameters that a kernel takes for it. The first two are never read."""
    address, _ = array.__cuda_array_interface__["data"]
    return _dispatcher.typeof(array).name, (
        0,
        0,
        array.size,
        array.dtype.itemsize,
        address,
        *array.shape,
        *array.strides,
    )


@functools.lru_cache(256)
def _config(blocks: int, threads: object, shared: int) -> object:
    return _dispatcher.LaunchConfig(grid=blocks, block=threads, shmem_size=shared)


class Launcher:
    """The launches on one GPU, whose context must be current."""

    def __init__(self) -> None:
        self._stream = _dispatcher.driver._to_core_stream(0)
        self._arrays: WeakKeyDictionary[Array, tuple[str, tuple[int, ...]]] = WeakKeyDictionary()
        self._functions: dict[tuple, object] = {}
        self._kept: dict[tuple, tuple] = {}

    def __call__(self, *call: Any) -> None:
        """Launch a kernel. `call` is the arguments of `_bind`."""
        launch = self._kept.get(call)
        if launch is None:
            if len(self._kept) == _KEPT:
                self.forget()
            launch = self._kept[call] = self._bind(*call)
        _dispatcher.launch(*launch)

    def forget(self) -> None:
        """Drop the kept launches, which hold on to their arrays."""
        self._kept.clear()

    def _bind(self, kernel: Kernel, blocks: int, threads: object, shared: int, args: tuple) -> tuple:
        """The arguments of numba-cuda's `launch`."""
        kinds: list[object] = [kernel]
        parameters: list[object] = []
        self._unpack(args, kinds, parameters)
        key = tuple(kinds)
        if key not in self._functions:
            self._functions[key] = kernel._compile_for_args(*args).library.get_cufunc().kernel
        return self._stream, _config(blocks, threads, shared), self._functions[key], *parameters

    def _unpack(self, values: Iterable[Any], kinds: list[object], parameters: list[object]) -> None:
        """Append the values' parameters, and enough of their types to tell one compiled version from another."""
        for value in values:
            kind = type(value)
            if kind is _DEVICE_ARRAY:
                known = self._arrays.get(value) or self._arrays.setdefault(value, _unpacked(value))
                kinds.append(known[0])
                parameters += known[1]
            elif isinstance(value, tuple):
                kinds += kind, len(value)
                self._unpack(value, kinds, parameters)
            else:
                kinds.append(kind)
                parameters.append(value)
