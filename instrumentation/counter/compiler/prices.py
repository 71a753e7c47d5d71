"""What each LLVM instruction and each C function costs, by the conventions of docs/counting.md."""

from typing import NamedTuple, TypeAlias

from llvmlite import ir

from gnn_numba.kernels.cpu.activation import LEAF

from .. import tally

Amount: TypeAlias = int | ir.Value
"""Known when compiling, or only when running."""
WORD = ir.IntType(64)


def as_word(amount: Amount) -> ir.Value:
    """An amount as a value in LLVM code."""
    return WORD(amount) if isinstance(amount, int) else amount


class Access(NamedTuple):
    """A load or a store of array elements that lie side by side."""

    pointer: ir.Value
    bytes: Amount


class Price(NamedTuple):
    """What one execution of an instruction adds to the tally."""

    flops: Amount = 0
    activations: Amount = 0
    reads: tuple[Access, ...] = ()
    writes: tuple[Access, ...] = ()
    iterations: Amount = 0
    allocations: Amount = 0
    bytes_allocated: Amount = 0
    declared: Amount = 0  # calls that were priced by their arguments, not executed under the counter
    unknown: Amount = 0  # operations without a price

    def amounts(self) -> list[tuple[int, Amount]]:
        """Each amount, after its column in a row of the tally."""
        return [
            (tally.FLOPS, self.flops),
            (tally.ACTIVATIONS, self.activations),
            *((tally.BYTES_READ, access.bytes) for access in self.reads),
            *((tally.BYTES_WRITTEN, access.bytes) for access in self.writes),
            (tally.ITERATIONS, self.iterations),
            (tally.ALLOCATIONS, self.allocations),
            (tally.BYTES_ALLOCATED, self.bytes_allocated),
            (tally.DECLARED, self.declared),
            (tally.UNKNOWN, self.unknown),
        ]


FREE = Price()
FLOP = Price(flops=1)
ACTIVATION = Price(activations=1)
UNKNOWN = Price(unknown=1)

_ARITHMETIC = {"fadd", "fsub", "fmul", "fdiv", "frem"}
_MOVES = {"select", "phi", "fneg", "bitcast", "fpext", "fptrunc", "sitofp", "uitofp"}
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
    "numba_gettyperecord",
    "_PyUnicode_",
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
    width = max(1, lanes(kind))
    return Price(flops=width * price.flops, activations=width * price.activations)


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
    stem = "tanh" if name.startswith(LEAF) else stem.removeprefix("_")  # Windows has _hypot
    price = _FUNCTIONS.get(stem) or _FUNCTIONS.get(stem.removesuffix("f"))
    return UNKNOWN if price is None else _in_each_lane(price, result)


def of_power(builder: ir.IRBuilder, exponent: ir.Value) -> Price:
    """x ** n for a whole n, by repeated squaring, and a division where n < 0."""
    negative = builder.icmp_signed("<", exponent, WORD(0))
    n = builder.select(negative, builder.neg(exponent), exponent)
    squarings = builder.sub(WORD(63), builder.ctlz(builder.or_(n, WORD(1)), ir.IntType(1)(0)))
    others = builder.sub(builder.ctpop(n), builder.zext(builder.icmp_unsigned("!=", n, WORD(0)), WORD))
    products = builder.add(squarings, others)
    return Price(flops=builder.add(products, builder.zext(negative, WORD)))
