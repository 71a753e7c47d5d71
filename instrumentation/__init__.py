"""What code costs: counted by `count`, measured by `profile` and `sweep`, predicted by `estimate`.

Names are imported when first used, so that the pytest plugin costs other projects nothing at start-up.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from instrumentation.comparison import compare
    from instrumentation.counter import Cost, UncountableError, count
    from instrumentation.pages.history import plot_history
    from instrumentation.prediction import Estimate, estimate
    from instrumentation.profiling import profile
    from instrumentation.sweeps import SweepResult, sweep

_HOMES = {
    "Cost": "counter",
    "Estimate": "prediction",
    "SweepResult": "sweeps",
    "UncountableError": "counter",
    "compare": "comparison",
    "count": "counter",
    "estimate": "prediction",
    "plot_history": "pages.history",
    "profile": "profiling",
    "sweep": "sweeps",
}
__all__ = [
    "Cost",
    "Estimate",
    "SweepResult",
    "UncountableError",
    "compare",
    "count",
    "estimate",
    "plot_history",
    "profile",
    "sweep",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
