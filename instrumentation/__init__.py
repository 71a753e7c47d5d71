"""What code costs: counted by `count`, measured by `profile` and `sweep`, predicted by `estimate` and `formula`.

`complexity` tests a claimed bound. `trace` and `influence` show what the loops do for that cost.

Names are imported when first used, so that the pytest plugin costs other projects nothing at start-up.
"""

import pkgutil
from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from .asymptotics import ComplexityResult as ComplexityResult
    from .asymptotics import complexity as complexity
    from .counter import Cache as Cache
    from .counter import Cost as Cost
    from .counter import UncountableError as UncountableError
    from .counter import count as count
    from .counter import counting as counting
    from .counter import declare as declare
    from .estimates import Estimate as Estimate
    from .estimates import estimate as estimate
    from .pages.figures import plot_history as plot_history
    from .profiling import profile as profile
    from .sweeps import SweepResult as SweepResult
    from .sweeps import sweep as sweep
    from .sweeps.comparison import compare as compare
    from .symbolic import Formulas as Formulas
    from .symbolic import NoPolynomialError as NoPolynomialError
    from .symbolic import formula as formula
    from .tracing import Trace as Trace
    from .tracing import influence as influence
    from .tracing import trace as trace


_HOMES = {
    "asymptotics": ["ComplexityResult", "complexity"],
    "sweeps.comparison": ["compare"],
    "counter": ["Cache", "Cost", "UncountableError", "count", "counting", "declare"],
    "pages.figures": ["plot_history"],
    "estimates": ["Estimate", "estimate"],
    "profiling": ["profile"],
    "sweeps": ["SweepResult", "sweep"],
    "symbolic": ["Formulas", "NoPolynomialError", "formula"],
    "tracing": ["Trace", "influence", "trace"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, [], _HOMES)
__all__ = sorted(name for names in _HOMES.values() for name in names)

if "." not in __name__:  # an editable install shows this folder, which must not hide a user's of the same name
    __path__ = pkgutil.extend_path([], __name__)
