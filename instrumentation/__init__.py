"""What code costs: counted by `count`, measured by `profile` and `sweep`, predicted by `estimate` and `formula`.

`trace` and `influence` show what the loops do for that cost.

Names are imported when first used, so that the pytest plugin costs other projects nothing at start-up.
"""

from typing import TYPE_CHECKING

from gnn_numba._folders import stand_in
from gnn_numba._lazy import lazy_exports

if TYPE_CHECKING:
    from .comparison import compare
    from .counter import Cache, Cost, UncountableError, count, counting, declare
    from .pages.history import plot_history
    from .prediction import Estimate, estimate
    from .profiling import profile
    from .reach import influence
    from .sweeps import SweepResult, sweep
    from .symbolic import Formulas, NoPolynomialError, formula
    from .tracing import Trace, trace

_HOMES = {
    "Cache": "counter",
    "Cost": "counter",
    "Estimate": "prediction",
    "Formulas": "symbolic",
    "NoPolynomialError": "symbolic",
    "SweepResult": "sweeps",
    "Trace": "tracing",
    "UncountableError": "counter",
    "compare": "comparison",
    "count": "counter",
    "counting": "counter",
    "declare": "counter",
    "estimate": "prediction",
    "formula": "symbolic",
    "influence": "reach",
    "plot_history": "pages.history",
    "profile": "profiling",
    "sweep": "sweeps",
    "trace": "tracing",
}
__all__ = [
    "Cache",
    "Cost",
    "Estimate",
    "Formulas",
    "NoPolynomialError",
    "SweepResult",
    "Trace",
    "UncountableError",
    "compare",
    "count",
    "counting",
    "declare",
    "estimate",
    "formula",
    "influence",
    "plot_history",
    "profile",
    "sweep",
    "trace",
]
__getattr__ = lazy_exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


if __name__ == "instrumentation":  # imported from a checkout, under its released name
    stand_in(__name__)
