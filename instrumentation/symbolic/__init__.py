"""Costs as SymPy expressions: those of any kernel from its counts, and the model's from its closed forms.

For a kernel, `sampling.py` counts it, `newton.py` interpolates, and `search.py` confirms the result. For a model,
`symbols.py` makes its sizes symbols, `derivation.py` puts those into the closed forms, and `notation.py` and
`listing.py` print them. SymPy is an extra, so the modules that import it are loaded only when they are called for.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, overload

from gnn_numba import GNN
from gnn_numba.errors import InputError, choice, missing_extra, whole
from gnn_numba.model import snapshot_of
from gnn_numba.training.optimizers import OPTIMIZERS

from ..counter.tally import MEASURES
from .result import Formulas
from .sampling import Sampler
from .search import LARGEST, SMALLEST, NoPolynomialError, find_polynomial

__all__ = ["Formulas", "NoPolynomialError", "formula"]

MEASURES_OF_A_MODEL = ("flops", "activations")


@overload
def formula(kernel: GNN, *, measure: str = ..., optimizer: str = ..., detailed: bool = ...) -> Formulas: ...


@overload
def formula(
    kernel: Callable[..., object],
    make_arguments: Callable[..., object],
    measure: str = ...,
    *,
    smallest: int = ...,
    largest: int = ...,
) -> Any: ...


def formula(
    kernel: GNN | Callable[..., object],
    make_arguments: Callable[..., object] | None = None,
    measure: str = "flops",
    *,
    smallest: int = SMALLEST,
    largest: int = LARGEST,
    optimizer: str = "rprop",
    detailed: bool = False,
) -> Any:
    """The exact cost of a kernel, or of each instruction of a model, in SymPy. It needs the extra `sympy`.

    A kernel is counted at small sizes. The polynomial through those counts must then equal the counts at other sizes,
    up to the largest at which a call takes about 16 MB and a fraction of a second. Sizes at which the call raises or
    counts nothing are passed over, and a `DataWarning` tells if the result differs from any count that was made.

    A model is not run: its expressions are the closed forms that `profile` sets beside its counts.

    Symbols carry no assumptions, so they equal those of `sympy.symbols`.

    Args:
        kernel: anything that `count` takes, or a `GNN`, new or trained.
        make_arguments: for a kernel, a function from sizes to a tuple of its arguments, or to its only argument. Each
            parameter without a default is a size, and names a symbol.
        measure: "flops" or "activations", and for a kernel any other count of a `Cost`, such as "iterations".
        smallest: for a kernel, the least size to count at. Raise it if the count is a polynomial only beyond
            some threshold.
        largest: for a kernel, the greatest size to count at.
        optimizer: for a model, as in `GNN.fit`.
        detailed: for a model, make no assumption about the graph, at the price of more symbols.

    Returns:
        For a kernel, an expanded polynomial with rational coefficients. For a model, `Formulas`: a dict with one
        execution of each instruction, a whole "epoch" and a whole "prediction".

    Raises:
        NoPolynomialError: if no polynomial equals the kernel's count. It has the fitted exponent of each size.

    Examples:
        >>> import numpy as np
        >>> from numba import njit
        >>> @njit
        ... def variances(x):
        ...     return [((row - row.mean()) ** 2).mean() for row in x]
        >>> formula(variances, lambda n, m: (np.ones((n, m)),))
        4*m*n + 2*n

        >>> from gnn_numba import GNN
        >>> formula(GNN(schedule="table"))["adjoint"]
        E*s*(2*s + 1)
    """
    if isinstance(kernel, GNN):
        _refuse("a kernel", make_arguments=make_arguments is not None)
        _refuse("a kernel", smallest=smallest != SMALLEST, largest=largest != LARGEST)
        return _of_model(kernel, measure, optimizer, detailed)
    if not callable(kernel):
        raise InputError(f"formula takes a GNN, or a function that runs Numba code; got {type(kernel).__name__}")
    if make_arguments is None:
        raise InputError(
            "the formula of a kernel needs make_arguments, a function from sizes to the kernel's arguments, such as "
            "lambda n, m: (np.ones((n, m)),)"
        )
    _refuse("a model", optimizer=optimizer != "rprop", detailed=detailed)
    return _of_kernel(kernel, make_arguments, measure, smallest, largest)


def _refuse(subject: str, **is_given: bool) -> None:
    """Raise if any of these arguments, which suit only the other kind of formula, was given."""
    for name, given in is_given.items():
        if given:
            raise InputError(f"{name} is only for the formula of {subject}")


def _sympy() -> ModuleType:
    with missing_extra("formula", "sympy"):
        import sympy
    return sympy


def _of_kernel(
    kernel: Callable[..., object], make_arguments: Callable[..., object], measure: str, smallest: int, largest: int
) -> Any:
    choice("measure", measure, MEASURES)
    smallest = whole("smallest", smallest)
    largest = whole("largest", largest, least=smallest + 8)
    sampler = Sampler(kernel, make_arguments, measure, largest)
    sympy = _sympy()
    polynomial = find_polynomial(sampler, smallest)
    return sympy.expand(polynomial([sympy.Symbol(name) for name in sampler.names]))


def _of_model(model: GNN, measure: str, optimizer: str, detailed: bool) -> Formulas:
    choice("the measure of a model", measure, MEASURES_OF_A_MODEL)
    choice("optimizer", optimizer, OPTIMIZERS)
    _sympy()
    from .derivation import Derivation

    return Formulas(Derivation(snapshot_of(model), measure, optimizer, detailed))
