"""What each LLVM instruction and each C function costs, by the conventions of docs/counting.md."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from gnn_numba.kernels.cpu.activation import LEAF

Amount: TypeAlias = int | ir.Value
"""Known when compiling, or only when running."""
WORD = ir.IntType(64)


class Price(NamedTuple):
    flops: Amount = 0
    activations: Amount = 0
    bytes_read: Amount = 0
    bytes_written: Amount = 0
    declared: Amount = 0  # calls that were priced by their arguments, not executed under the counter
    unknown: Amount = 0  # operations without a price


FREE, FLOP, ACTIVATION, UNKNOWN = Price(), Price(flops=1), Price(activations=1), Price(unknown=1)

_ARITHMETIC = {"fadd", "fsub", "fmul", "fdiv", "frem"}
_MOVES = {"load", "select", "phi", "fneg", "bitcast", "fpext", "fptrunc", "sitofp", "uitofp"}
_MOVES |= {"extractvalue", "extractelement", "insertelement", "shufflevector"}

_TRANSCENDENTAL = """sqrt cbrt pow powi cpow exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 hypot erf erfc
    gamma tgamma lgamma sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""
_NO_ARITHMETIC = """fabs copysign signbit minnum maxnum minimum maximum fmin fmax floor ceil trunc rint round roundeven
    nearbyint nextafter frexp ldexp modf abs smin smax umin umax ctlz cttz ctpop bswap smul sadd ssub umul uadd usub
    prefetch assume expect trap lifetime dbg stacksave stackrestore memcmp memcpy memmove memset printf"""
_FUNCTIONS = dict.fromkeys(_TRANSCENDENTAL.split(), ACTIVATION) | dict.fromkeys(_NO_ARITHMETIC.split(), FREE)
_FUNCTIONS |= {"fma": Price(flops=2), "fmuladd": Price(flops=2), "fmod": FLOP}
_BOOKKEEPING = (  # Numba's run-time library: memory, containers, text, random bits, threads and errors
    "NRT_",
    "nrt_",
    "numba_list_",
    "numba_dict_",
    "numba_set_",
    "numba_rnd_",
    "numba_get_",
    "numba_attempt_nocopy_reshape",
    "numba_ensure_",
    "numba_fatal_error",
    "numba_gil_",
    "_Py_Hash",
    "get_num_threads",
    "get_thread_id",
)


def lanes(kind: ir.Type) -> int:
    """How many floats a value of this type holds."""
    if isinstance(kind, ir.VectorType):
        return kind.count * lanes(kind.element)
    return int(isinstance(kind, ir.HalfType | ir.FloatType | ir.DoubleType))


def _in_each_lane(price: Price, kind: ir.Type) -> Price:
    return Price(*(amount * max(1, lanes(kind)) for amount in price))


def of_instruction(instruction: ir.Instruction, is_subtraction: bool) -> Price:
    """Anything but a call, a load or a store. Unless the source `is_subtraction`, x − x is a test for finiteness."""
    if instruction.opname not in _ARITHMETIC:
        return FREE if instruction.opname in _MOVES or not lanes(instruction.type) else UNKNOWN
    a, b = instruction.operands
    if instruction.opname == "fsub" and not is_subtraction:
        negation = isinstance(a, ir.Constant) and repr(a.constant) == "-0.0"
        if negation or a is b:
            return FREE
    return _in_each_lane(FLOP, instruction.type)


def of_function(name: str, result: ir.Type) -> Price:
    """A function whose code the counter cannot see."""
    if name.startswith(_BOOKKEEPING):
        return FREE
    stem = name.split(".")[1] if name.startswith("llvm.") else name.removeprefix("numba_").removeprefix("npy_")
    stem = "tanh" if name.startswith(LEAF) else stem
    price = _FUNCTIONS.get(stem) or _FUNCTIONS.get(stem.removesuffix("f"))
    return UNKNOWN if price is None else _in_each_lane(price, result)


def _product(builder: ir.IRBuilder, kind: ir.Constant, m: ir.Value, n: ir.Value, k: ir.Value, stores: bool) -> Price:
    """An m × k matrix times a k × n one, with each operand moved once."""
    size, flops = {"s": (4, 2), "d": (8, 2), "c": (8, 8), "z": (16, 8)}[chr(kind.constant)]
    cells = builder.mul(m, n)
    return Price(
        flops=builder.mul(builder.mul(cells, k), WORD(flops)),
        bytes_read=builder.mul(builder.mul(builder.add(m, n), k), WORD(size)),
        bytes_written=builder.mul(cells, WORD(size)) if stores else 0,
        declared=1,
    )


def _gemv(builder: ir.IRBuilder, args: list[ir.Value]) -> Price:
    rows, columns = args[2:4] if chr(args[1].constant) == "n" else args[3:1:-1]
    return _product(builder, args[0], rows, WORD(1), columns, True)


def _norm(builder: ir.IRBuilder, args: list[ir.Value]) -> Price:
    def by_kind(**factors: int) -> ir.Value:
        factor = WORD(0)
        for letter, value in factors.items():
            factor = builder.select(builder.icmp_signed("==", args[0], args[0].type(ord(letter))), WORD(value), factor)
        return builder.mul(args[1], factor)

    return Price(by_kind(s=2, d=2, c=4, z=4), 1, by_kind(s=4, d=8, c=8, z=16), declared=1)


BLAS: dict[str, Callable[[ir.IRBuilder, list[ir.Value]], Price]] = {
    "numba_xxdot": lambda builder, args: _product(builder, args[0], WORD(1), WORD(1), args[2], False),
    "numba_xxgemv": _gemv,
    "numba_xxgemm": lambda builder, args: _product(builder, args[0], args[3], args[4], args[5], True),
    "numba_xxnrm2": _norm,
}
"""The declared cost of each BLAS call, from its arguments."""


def of_power(builder: ir.IRBuilder, exponent: ir.Value, multiplication: int) -> Price:
    """x ** n for a whole n, by repeated squaring, and a division where n < 0."""
    negative = builder.icmp_signed("<", exponent, WORD(0))
    n = builder.select(negative, builder.neg(exponent), exponent)
    squarings = builder.sub(WORD(63), builder.ctlz(builder.or_(n, WORD(1)), ir.IntType(1)(0)))
    others = builder.sub(builder.ctpop(n), builder.zext(builder.icmp_unsigned("!=", n, WORD(0)), WORD))
    products = builder.mul(builder.add(squarings, others), WORD(multiplication))
    return Price(flops=builder.add(products, builder.zext(negative, WORD)))
