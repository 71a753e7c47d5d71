"""Import the parts of the counter that rest on Numba's internals, or say why they cannot work."""

import functools
from types import ModuleType

import numba

from gnn_numba.errors import BackendError
from gnn_numba.kernels._numba import patches, support


def hooks() -> ModuleType:
    """The module `hooks`. Raises BackendError if the counter cannot work with this Numba."""
    if numba.config.DISABLE_JIT:
        raise BackendError("the counter reads compiled code: unset NUMBA_DISABLE_JIT")
    return _checked_hooks()


@functools.cache
def _checked_hooks() -> ModuleType:
    newest = ".".join(map(str, support.NEWEST_TESTED))
    refusal = BackendError(
        f"the counter needs internals of Numba that version {numba.__version__} lacks or has not been tested for: "
        f"to count, run pip install 'numba=={newest}.*'. Training and prediction work without it"
    )
    if not patches.PATCHED:
        raise refusal
    try:
        from . import hooks as module

        module.check()
    except (ImportError, AttributeError, TypeError, support.MisfitError) as error:
        raise refusal from error
    return module
