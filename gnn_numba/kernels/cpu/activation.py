"""Branch-free tanh and exp on LLVM vectors. The C library's are scalar calls, which stop vectorisation."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from gnn_numba.kernels._numba.lowering import cgutils

LEAF = "activation."
"""Prefix of the emitted functions. The flop counter counts a call as one activation a lane."""

# tanh(x) = x P(x²) / Q(x²): a minimax fit on [0, 8.3] with a relative error of 1e-8 before rounding.
_LIMIT = 8.3
_P = (1.0, 0.13428353432474446, 0.0035520834864449157, 2.155528147795954e-05, 1.47113930651536e-08)
_Q = (1.0, 0.46761681079525846, 0.026091123864402238, 0.00033786630891891517, 8.321275814047132e-07)


class _FloatFormat(NamedTuple):
    """The constants that exp needs for one floating-point format."""

    bits: int
    fraction: int  # bits
    ln2: tuple[float, float]  # in two parts, the first with trailing zeros so that k * part is exact
    terms: int  # of the series of exp
    reach: float  # the largest |x| for which exp(2x) is computed


_SINGLE = _FloatFormat(32, 23, (0.693359375, math.log(2) - 0.693359375), 7, 43.0)
_DOUBLE = _FloatFormat(
    64, 52, (float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")), 13, 350.0
)


def _format(x: ir.Value) -> _FloatFormat:
    return _SINGLE if isinstance(x.type.element, ir.FloatType) else _DOUBLE


def _suffix(kind: ir.Type) -> str:
    """A type as it appears in the names of LLVM's intrinsics, such as v8f32."""
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


def llvm(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic whose operands and result have one type."""
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{_suffix(kind)}")
    return builder.call(function, args)


def constant(model: ir.Value, value: float) -> ir.Value:
    """A constant vector of the type of `model`, with `value` in every lane."""
    return ir.Constant(model.type, [model.type.element(value)] * model.type.count)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Emit Horner's rule. The coefficients start with the constant term."""
    result = constant(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = llvm(builder, "fmuladd", result, x, constant(x, coefficient))
    return result


def _clamp(builder: ir.IRBuilder, x: ir.Value, comparison: str, limit: float) -> ir.Value:
    """Emit x, or `limit` in the lanes that are beyond it. `comparison` is ">" or "<"."""
    bound = constant(x, limit)
    return builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)  # NaN compares false and stays


def _tanh_single(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit tanh in float32, as a ratio of polynomials.

    Beyond the fit, the ratio grows with x and is cut off at exactly ±1. A saturated unit must have no slope at all,
    since its input, which may be huge, multiplies that slope in the gradient.
    """
    square = _clamp(builder, builder.fmul(x, x), ">", _LIMIT**2)
    ratio = builder.fdiv(builder.fmul(x, _polynomial(builder, square, _P)), _polynomial(builder, square, _Q))
    return _clamp(builder, _clamp(builder, ratio, ">", 1.0), "<", -1.0)


def _reduced(builder: ir.IRBuilder, y: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Emit the two parts of exp(y): 2^k and exp(r) - 1, where y = k ln 2 + r."""
    width, fraction, ln2, terms, _ = _format(y)
    # Adding this rounds y / ln 2 to the integer k, and leaves the exponent field of 2^k in the low bits.
    shift = constant(y, 2.0**fraction + 2 ** (width - fraction - 2) - 1)
    shifted = llvm(builder, "fmuladd", y, constant(y, 1 / math.log(2)), shift)
    k = builder.fsub(shifted, shift)
    r = y
    for part in ln2:
        r = llvm(builder, "fmuladd", k, constant(y, -part), r)
    bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(width), y.type.count))
    power = builder.bitcast(builder.shl(bits, constant(bits, fraction)), y.type)
    return power, builder.fmul(r, _polynomial(builder, r, [1 / math.factorial(n + 1) for n in range(terms)]))


def _tanh_double(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit tanh in float64, as t / (t + 2) with t = exp(2|x|) - 1, which loses no digits near zero."""
    size = _clamp(builder, llvm(builder, "fabs", x), ">", 20.0)
    power, series = _reduced(builder, builder.fadd(size, size))
    t = llvm(builder, "fmuladd", power, series, builder.fsub(power, constant(x, 1.0)))
    return llvm(builder, "copysign", builder.fdiv(t, builder.fadd(t, constant(x, 2.0))), x)


def _exp2x(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    reach = _format(x).reach
    x = _clamp(builder, _clamp(builder, x, ">", reach), "<", -reach)
    power, series = _reduced(builder, builder.fadd(x, x))
    return llvm(builder, "fmuladd", power, series, power)


def _leaf(
    builder: ir.IRBuilder, name: str, body: Callable[[ir.IRBuilder, ir.Value], ir.Value], x: ir.Value
) -> ir.Value:
    """Emit a call to a function of x that `body` defines. It is inlined later, after the flop counter has seen it."""
    signature = ir.FunctionType(x.type, [x.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"{LEAF}{name}.{_suffix(x.type)}")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        inner = ir.IRBuilder(function.append_basic_block())
        inner.ret(body(inner, function.args[0]))
    return builder.call(function, [x])


def tanh(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit tanh of the vector x."""
    return _leaf(builder, "tanh", _tanh_single if _format(x) is _SINGLE else _tanh_double, x)


def exp2x(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit exp(2x) = (1 + tanh x) / (1 − tanh x), with x clamped to where that is a normal number."""
    return _leaf(builder, "exp2x", _exp2x, x)
