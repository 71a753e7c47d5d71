"""The CPU as a device on which the model's kernels count."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from gnn_numba.kernels.cpu import launches
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.layout import Kernel, Plan, Work

from . import availability, blocks, tally
from .cache import Cache
from .cost import Count, UncountableError


class CountingDevice(CpuDevice):
    """The CPU, running every kernel's twin. With a `cache`, it measures within `simulation`."""

    def __init__(self, dtype: str, cache: Cache | None = None) -> None:
        self._hooks = availability.hooks()
        self._cache = cache
        self._row = tally.new_row()
        super().__init__(dtype)

    def call(self, kernel: Kernel, *args: object) -> int:
        entry = self._hooks.entry_of(kernel, args)
        launch = functools.partial(self._hooks.call_twin, kernel, args, {})
        try:
            with launches.lock:
                return blocks.run(entry, launch, totals=self._row)
        except blocks.NoTwinError as error:  # as for a user's loss that does not compile
            raise error.__cause__ or error from None

    def run(self, kernel: Kernel, plan: Plan, work: Work, *args: object) -> None:
        self.call(kernel, launches.AT_ONCE, plan.bounds, work, *args)

    def simulation(self) -> AbstractContextManager[object]:
        """A `with` block in which the device's cache, if it has one, is simulated from empty."""
        return nullcontext() if self._cache is None else blocks.Block(self._cache)

    @contextmanager
    def counting(self, note: Callable[[Count], object]) -> Iterator[None]:
        """Give `note` what this device executes within the block."""
        self._row.fill(0)
        yield
        row = self._row.tolist()
        if row[tally.UNKNOWN]:
            raise UncountableError("a kernel of the model executed an operation whose cost the counter does not know")
        cache = self._cache
        memory_bytes = row[tally.MISSES + len(cache.sizes) - 1] * cache.line if cache else 0
        note(Count(*row[: len(tally.DECLARABLE)])._replace(memory_bytes=memory_bytes))
