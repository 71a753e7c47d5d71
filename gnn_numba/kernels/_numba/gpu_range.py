"""`short_range`: a `range` of 32-bit numbers, whose loop compiles to that of a `for` in CUDA C.

Numba's own range counts its steps beforehand, which takes a division, and NVIDIA's compiler does not recognise its
counter. Most loops of a GPU's thread have only a few steps, so that would be much of their work.
"""

from typing import Any

from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import lower_builtin, models, register_model, type_callable

ONCE = 0
"""In the place of a step, this gives at most the start. The compiler then makes no loop."""


def short_range(first: int, stop: Any = None, step: int = 1) -> range:
    """As `range`, for numbers within ±2³¹."""
    if stop is None:
        return range(first)
    return range(first, stop)[:1] if step == ONCE else range(first, stop, step)


class _Range(types.SimpleIterableType):
    """The type of a `short_range`."""


class _Iterator(types.SimpleIteratorType):
    """The type of a loop over one."""


_ITERATOR = _Iterator("short_iterator", types.int64)
_RANGE = _Range("short_range", _ITERATOR)


@register_model(_Range)
@register_model(_Iterator)
class _Model(models.StructModel):
    """Where it starts, its stop and its step. An iterator starts at a variable, which it advances."""

    def __init__(self, manager: Any, kind: Any) -> None:
        start = types.int32 if kind == _RANGE else types.EphemeralPointer(types.int32)
        super().__init__(manager, kind, [("start", start), ("stop", types.int32), ("step", types.int32)])


@type_callable(short_range)
def _type_of_call(context: Any) -> Any:
    return lambda first, second=None, third=None: _RANGE


@lower_builtin(short_range, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bounds = [context.cast(builder, value, kind, types.int32) for value, kind in zip(args, signature.args, strict=True)]
    if len(bounds) == 1:
        bounds.insert(0, cgutils.int32_t(0))
    if len(bounds) == 2:
        bounds.append(cgutils.int32_t(1))
    return cgutils.make_anonymous_struct(builder, bounds)


@lower_builtin("getiter", _Range)
def _iterator(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop, step])


@lower_builtin("iternext", _Iterator)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    counter, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    value = builder.load(counter)
    descends = builder.icmp_signed("<", step, step.type(0))
    above, below = (builder.icmp_signed(relation, value, stop) for relation in "><")
    result.set_valid(builder.select(descends, above, below))
    result.yield_(builder.sext(value, cgutils.intp_t))
    is_once = builder.icmp_signed("==", step, step.type(ONCE))
    builder.store(builder.select(is_once, stop, builder.add(value, step, flags=["nsw"])), counter)
