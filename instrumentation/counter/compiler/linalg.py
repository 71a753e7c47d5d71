"""The declared costs of the BLAS and LAPACK routines that Numba calls, from the sizes of their arguments.

A product of an m × k and a k × n matrix is 2mnk flops. LAPACK's multiplications and additions are those of LAPACK
Working Note 41, Appendix C. A complex multiplication is 6 flops, and a complex addition 2. Each operand is moved once.

The note has no formula for the iterations that find eigenvalues and singular values, since they depend on the data.
They are left out where they cost O(n²), or at most a share of the rest. For the general eigenproblem they are most of
the work, and are taken to be two double-shift QR sweeps for each eigenvalue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from .prices import WORD, Access, Price

_DOUBLE = ir.DoubleType()


class Number:
    """A number that is known only when the code runs. Arithmetic on it emits the code, in double precision."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def _apply(self, emit: Callable, other: "Operand") -> "Number":
        return Number(self.builder, emit(self.value, _value_of(other)))

    def __add__(self, other: "Operand") -> "Number":
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: "Operand") -> "Number":
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: "Operand") -> "Number":
        return self._apply(self.builder.fmul, other)

    def __truediv__(self, other: "Operand") -> "Number":
        return self._apply(self.builder.fdiv, other)

    def __pow__(self, exponent: int) -> "Number":
        return self if exponent == 1 else self * self ** (exponent - 1)

    __radd__ = __add__
    __rmul__ = __mul__

    def where(self, comparison: str, other: "Operand") -> "Number":
        """1 if the comparison holds, and else 0."""
        holds = self.builder.fcmp_ordered(comparison, self.value, _value_of(other))
        return Number(self.builder, self.builder.uitofp(holds, _DOUBLE))

    def is_letter(self, *letters: str) -> "Number":
        """1 if this is the code of one of the letters, and else 0."""
        first, *others = (self.where("==", ord(letter)) for letter in letters)
        return sum(others, first)

    def rounded(self) -> ir.Value:
        """The nearest whole number, and at least 0."""
        return self.builder.fptosi((self * self.where(">", 0) + 0.5).value, WORD)


Operand: TypeAlias = Number | float


def _value_of(operand: Operand) -> ir.Value:
    return operand.value if isinstance(operand, Number) else _DOUBLE(operand)


def _ordered(a: Number, b: Number) -> tuple[Number, Number]:
    """The larger and the smaller."""
    excess = (a - b) * a.where(">", b)
    return b + excess, a - excess


@dataclass(frozen=True)
class Operations:
    """Multiplications and additions, which are complex if the matrices are."""

    multiplications: Number
    additions: Number

    def __add__(self, other: "Operations") -> "Operations":
        return Operations(self.multiplications + other.multiplications, self.additions + other.additions)

    def times(self, factor: Operand) -> "Operations":
        """So many repetitions."""
        return Operations(self.multiplications * factor, self.additions * factor)


def _multiply_adds(count: Number) -> Operations:
    return Operations(count, count)


# The formulas of the working note. Where it distinguishes m ≥ n from m < n by swapping them, they are sorted first.


def _getrf(m: Number, n: Number) -> Operations:
    """LU factorisation."""
    m, n = _ordered(m, n)
    leading = m * n**2 / 2 - n**3 / 6
    return Operations(leading + m * n / 2 - n**2 / 2 + 2 * n / 3, leading - m * n / 2 + n / 6)


def _getri(n: Number) -> Operations:
    """The inverse, from the LU factors."""
    return Operations(2 * n**3 / 3 + n**2 / 2 + 5 * n / 6, 2 * n**3 / 3 - 3 * n**2 / 2 + 5 * n / 6)


def _getrs(n: Number, right_sides: Number) -> Operations:
    """A solution, from the LU factors."""
    return Operations(n**2, n**2 - n).times(right_sides)


def _potrf(n: Number) -> Operations:
    """Cholesky factorisation."""
    return Operations(n**3 / 6 + n**2 / 2 + n / 3, n**3 / 6 - n / 6)


def _geqrf(m: Number, n: Number) -> Operations:
    """QR factorisation."""
    tall = Operations(
        m * n**2 - n**3 / 3 + m * n + n**2 / 2 + 23 * n / 6,
        m * n**2 - n**3 / 3 + n**2 / 2 + 5 * n / 6,
    )
    wide = Operations(
        n * m**2 - m**3 / 3 + 2 * n * m - m**2 / 2 + 23 * m / 6,
        n * m**2 - m**3 / 3 + n * m - m**2 / 2 + 5 * m / 6,
    )
    return tall.times(m.where(">", n)) + wide.times(m.where("<=", n))


def _orgqr(m: Number, n: Number, k: Number) -> Operations:
    """The m × n matrix Q, from k reflections."""
    leading = 2 * m * n * k - (m + n) * k**2 + 2 * k**3 / 3
    return Operations(leading + 2 * n * k - k**2 - 5 * k / 3, leading + n * k - m * k + k / 3)


def _ormqr(m: Number, n: Number, k: Number) -> Operations:
    """An m × n matrix, multiplied from the left by k reflections."""
    leading = 2 * n * m * k - n * k**2
    return Operations(leading + 2 * n * k, leading + n * k)


def _gehrd(n: Number) -> Operations:
    """Reduction to Hessenberg form, which a matrix of under three rows has already."""
    general = Operations(5 * n**3 / 3 + n**2 / 2 - 7 * n / 6 - 13, 5 * n**3 / 3 - n**2 - 2 * n / 3 - 8)
    return general.times(n.where(">", 2))


def _sytrd(n: Number) -> Operations:
    """Reduction of a symmetric matrix to tridiagonal form, which a matrix of under three rows has already."""
    general = Operations(2 * n**3 / 3 + 5 * n**2 / 2 - n / 6 - 15, 2 * n**3 / 3 + n**2 - 8 * n / 3 - 4)
    return general.times(n.where(">", 2))


def _gebrd(m: Number, n: Number) -> Operations:
    """Reduction to bidiagonal form."""
    m, n = _ordered(m, n)
    leading = 2 * m * n**2 - 2 * n**3 / 3
    return Operations(leading + 2 * n**2 + 20 * n / 3, leading + n**2 - m * n + 5 * n / 3)


# Numba's routines. Each function takes the routine's arguments, after the letter that gives the type of the elements.

Pointer: TypeAlias = ir.Value
Matrices: TypeAlias = Sequence[tuple[Pointer, Number]]
"""Where each starts, and its number of elements."""


class CallCost(NamedTuple):
    """What a call does."""

    operations: Operations
    reads: Matrices
    writes: Matrices = ()


def _in_place(operations: Operations, *matrices: tuple[Pointer, Number]) -> CallCost:
    return CallCost(operations, matrices, matrices)


def _dot(_: Number, n: Number, x: Pointer, y: Pointer, *rest: object) -> CallCost:
    return CallCost(_multiply_adds(n), [(x, n), (y, n)])


def _nrm2(n: Number, x: Pointer, *rest: object) -> CallCost:
    return CallCost(_multiply_adds(n), [(x, n)])


def _gemv(transposed: Number, m: Number, n: Number, *rest: Pointer) -> CallCost:
    _, a, _, x, _, y = rest
    outputs = n + (m - n) * transposed.is_letter("n")
    return CallCost(_multiply_adds(m * n), [(a, m * n), (x, m + n - outputs)], [(y, outputs)])


def _gemm(_a: Number, _b: Number, m: Number, n: Number, k: Number, *rest: Pointer) -> CallCost:
    _, a, _, b, _, _, c, _ = rest
    return CallCost(_multiply_adds(m * n * k), [(a, m * k), (b, k * n)], [(c, m * n)])


def _lu(m: Number, n: Number, a: Pointer, *rest: object) -> CallCost:
    return _in_place(_getrf(m, n), (a, m * n))


def _inverse(n: Number, a: Pointer, *rest: object) -> CallCost:
    return _in_place(_getri(n), (a, n**2))


def _solve(
    n: Number, right_sides: Number, a: Pointer, _: Number, pivots: Pointer, b: Pointer, *rest: object
) -> CallCost:
    return _in_place(_getrf(n, n) + _getrs(n, right_sides), (a, n**2), (b, n * right_sides))


def _cholesky(_: Number, n: Number, a: Pointer, *rest: object) -> CallCost:
    return _in_place(_potrf(n), (a, n**2))


def _qr(m: Number, n: Number, a: Pointer, *rest: object) -> CallCost:
    return _in_place(_geqrf(m, n), (a, m * n))


def _q(m: Number, n: Number, k: Number, a: Pointer, *rest: object) -> CallCost:
    return _in_place(_orgqr(m, n, k), (a, m * n))


def _eigen(left: Number, right: Number, n: Number, a: Pointer, *rest: Pointer) -> CallCost:
    """A sweep over k rows takes 5k² multiply-adds, or 10kn if the whole Schur form and its vectors are wanted."""
    *_, left_vectors, _, right_vectors, _ = rest
    sides = left.is_letter("V") + right.is_letter("V")
    only_values = _multiply_adds(10 * n**3 / 3).times(sides.where("==", 0))
    schur_form = (_orgqr(n, n, n) + _multiply_adds(10 * n**3)).times(sides.where(">", 0))
    vectors = _multiply_adds(n**3 / 6 + n**3 / 2).times(sides)  # by substitution, and a triangular product
    written = [(a, n**2), (left_vectors, n**2 * left.is_letter("V")), (right_vectors, n**2 * right.is_letter("V"))]
    return CallCost(_gehrd(n) + only_values + schur_form + vectors, [(a, n**2)], written)


def _symmetric_eigen(job: Number, _: Number, n: Number, a: Pointer, *rest: object) -> CallCost:
    """The eigenvalues of 2 × 2 need no iteration: LAPACK's `lae2` has a formula."""
    by_formula = Operations(8 * n.where("==", 2), 6 * n.where("==", 2))
    return _in_place(_sytrd(n) + by_formula + _ormqr(n, n, n).times(job.is_letter("V")), (a, n**2))


def _reduction(m: Number, n: Number, ratio: float) -> tuple[Operations, Number, Number]:
    """The work that makes a matrix bidiagonal, the longer side of what is reduced, and 1 if a QR comes first.

    Once one side is `ratio` times the other, LAPACK reduces only the triangular factor.
    """
    longer, k = _ordered(m, n)
    has_qr = (longer + 1).where(">", k * ratio) * longer.where(">", k)
    reduced = longer - (longer - k) * has_qr
    return _geqrf(longer, k).times(has_qr) + _gebrd(reduced, k), reduced, has_qr


def _svd(job: Number, m: Number, n: Number, a: Pointer, *rest: Pointer) -> CallCost:
    """The job is "N" for no vectors, "S" for as many as there are singular values, and "A" for all."""
    _, _, u, _, v, _ = rest
    longer, k = _ordered(m, n)
    left = k * job.is_letter("S") + m * job.is_letter("A")
    right = k * job.is_letter("S") + n * job.is_letter("A")
    operations, _reduced, has_qr = _reduction(m, n, 11 / 6)
    of_the_long_side, of_the_short_side = _ordered(left, right)
    directly = _ormqr(m, left, k) + _ormqr(n, right, k)
    times_q = _orgqr(longer, of_the_long_side, k) + _multiply_adds(longer * k**2)
    through_q = (times_q + _ormqr(k, of_the_short_side, k).times(2)).times(job.is_letter("S", "A"))
    operations += directly.times(has_qr.where("==", 0)) + through_q.times(has_qr)
    return CallCost(operations, [(a, m * n)], [(a, m * n), (u, m * left), (v, n * right)])


def _least_squares(
    m: Number, n: Number, right_sides: Number, a: Pointer, _: Number, b: Pointer, *rest: object
) -> CallCost:
    longer, k = _ordered(m, n)
    operations, reduced, has_qr = _reduction(m, n, 1.6)
    operations += _ormqr(longer, right_sides, k).times(has_qr)
    operations += _ormqr(reduced, right_sides, k) + _ormqr(k, right_sides, k)
    return _in_place(operations, (a, m * n), (b, longer * right_sides))


ROUTINES: dict[str, Callable[..., CallCost]] = {
    "numba_xxdot": _dot,
    "numba_xxnrm2": _nrm2,
    "numba_xxgemv": _gemv,
    "numba_xxgemm": _gemm,
    "numba_xxgetrf": _lu,
    "numba_ez_xxgetri": _inverse,
    "numba_xgesv": _solve,
    "numba_xxpotrf": _cholesky,
    "numba_ez_geqrf": _qr,
    "numba_ez_xxgqr": _q,
    "numba_ez_rgeev": _eigen,
    "numba_ez_cgeev": _eigen,
    "numba_ez_xxxevd": _symmetric_eigen,
    "numba_ez_gesdd": _svd,
    "numba_ez_gelsd": _least_squares,
}


def price(builder: ir.IRBuilder, routine: str, args: Sequence[ir.Value]) -> Price:
    """Emit the price of a call of one of the `ROUTINES`."""
    letter, *rest = (
        Number(builder, builder.sitofp(each, _DOUBLE)) if isinstance(each.type, ir.IntType) else each for each in args
    )
    work = ROUTINES[routine](*rest)
    is_complex = letter.is_letter("c", "z")
    itemsize = 4 * (1 + letter.is_letter("d", "z")) * (1 + is_complex)
    is_norm = routine == "numba_xxnrm2"  # which squares real parts and imaginary parts, and takes a root
    flops_of_multiplication = 1 + is_complex * (1 if is_norm else 5)
    flops_of_addition = 1 + is_complex
    flops = work.operations.multiplications * flops_of_multiplication + work.operations.additions * flops_of_addition
    return Price(
        flops=flops.rounded(),
        activations=int(is_norm),
        reads=tuple(Access(start, (size * itemsize).rounded()) for start, size in work.reads),
        writes=tuple(Access(start, (size * itemsize).rounded()) for start, size in work.writes),
        declared=1,
    )
