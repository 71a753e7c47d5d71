"""What each instruction of Table 5.2 costs: measured by `profile`, predicted by `estimate`."""

from instrumentation.prediction import Estimate, estimate
from instrumentation.profiling import profile

__all__ = ["Estimate", "estimate", "profile"]
