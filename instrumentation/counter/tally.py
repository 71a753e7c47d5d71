"""The memory in which counted code adds up its costs.

A site is one operation on one line of a user's code, and has a row of counters. Library code has no sites of its
own: it adds to the row of the site that called it, whose address it finds in `current`. Everything is also added to
`totals`, so that the cost of a call can be read without a search of the rows.
"""

import threading
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

MOST_LEVELS = 4
"""The most levels that a simulated cache can have."""
DECLARABLE = ("flops", "activations", "bytes_read", "bytes_written")
MEASURES = (*DECLARABLE, "iterations", "allocations", "bytes_allocated")

# The columns of a row.
FLOPS, ACTIVATIONS, BYTES_READ, BYTES_WRITTEN, ITERATIONS, ALLOCATIONS, BYTES_ALLOCATED = range(len(MEASURES))
DECLARED = 7  # calls that were priced by their arguments, not executed under the counter
UNKNOWN = 8  # operations without a price
ENTERED = 9  # in the row of a function's first line: 1 if the function has run
WITHIN = 10  # and the `followed` measure of its calls, with that of its callees
MISSES = 11  # of the first level of cache; the other levels follow
WIDTH = MISSES + MOST_LEVELS


class Site(NamedTuple):
    """An operation on a line of source. `operation` is the function or operator as written there, or empty."""

    file: str
    line: int
    operation: str


def new_row() -> np.ndarray:
    """A row of zeros."""
    return np.zeros(WIDTH, np.int64)


ONE_UNKNOWN = new_row()
"""The row of one operation without a price."""
ONE_UNKNOWN[UNKNOWN] = 1

totals = new_row()
nowhere = new_row()
"""The row of work that must not count, because the call that it is part of has a price as a whole."""
declared_python_calls = np.zeros(1, np.int64)
"""How often a Python function with a declared cost has run. An objmode block that runs none has an unknown cost."""
followed = np.zeros(1, np.int64)
"""The column that each function adds up under `WITHIN`. To do so for all would slow small functions down."""
queue = np.zeros((2048, 3), np.int64)
"""The accesses that wait for the simulated cache: for each, the address of a row, its own address, and its bytes."""
queued = np.zeros(1, np.int64)
_idle = new_row()
NOWHERE_ADDRESS = nowhere.ctypes.data
IDLE_ADDRESS = _idle.ctypes.data
current = np.full(1, IDLE_ADDRESS, np.intp)
"""The address of the row that library code adds to. It is `IDLE_ADDRESS` between counted calls."""

# Compiled code finds these by name, not by address, so that the twins of this package's kernels can be kept on disk.
CURRENT = "gnn.tally.current"
TOTALS = "gnn.tally.totals"
NOWHERE = "gnn.tally.nowhere"
DECLARED_PYTHON_CALLS = "gnn.tally.declared_python_calls"
FOLLOWED = "gnn.tally.followed"
QUEUE = "gnn.tally.queue"
QUEUED = "gnn.tally.queued"
llvm.add_symbol(FOLLOWED, followed.ctypes.data)
llvm.add_symbol(QUEUE, queue.ctypes.data)
llvm.add_symbol(QUEUED, queued.ctypes.data)
llvm.add_symbol(CURRENT, current.ctypes.data)
llvm.add_symbol(TOTALS, totals.ctypes.data)
llvm.add_symbol(NOWHERE, NOWHERE_ADDRESS)
llvm.add_symbol(DECLARED_PYTHON_CALLS, declared_python_calls.ctypes.data)

_ROWS_IN_A_PAGE = 1024
_pages: list[np.ndarray] = []  # compiled code knows the addresses of their rows, so they never move
_sites: list[Site] = []  # in the order of the rows
_addresses: dict[Site, int] = {}
_rows: dict[int, np.ndarray] = {}  # by address
_allocating = threading.Lock()


def address_of(site: Site) -> int:
    """The address of a site's row."""
    with _allocating:
        if site not in _addresses:
            place = len(_sites) % _ROWS_IN_A_PAGE
            if place == 0:
                _pages.append(np.zeros((_ROWS_IN_A_PAGE, WIDTH), np.int64))
            row = _pages[-1][place]
            _sites.append(site)
            _addresses[site] = row.ctypes.data
            _rows[row.ctypes.data] = row
        return _addresses[site]


def is_muted() -> bool:
    """Whether the code that runs now is part of a call that has a price as a whole."""
    return bool(current[0] == NOWHERE_ADDRESS)


def charge(amounts: np.ndarray) -> None:
    """Add a row to the current site's and to the totals, as compiled code would."""
    if not is_muted():
        _rows[int(current[0])] += amounts
        np.add(totals, amounts, out=totals)


def note_within(function: Site, amounts: np.ndarray) -> None:
    """Add a call's cost to a function's own total, as compiled code would on its return."""
    if not is_muted():
        row = _rows[address_of(function)]
        row[ENTERED] = 1
        row[WITHIN] += amounts[followed[0]]


def take_rows() -> dict[Site, np.ndarray]:
    """The rows that have changed since they were last taken. They start from zero again."""
    taken = {}
    for number, page in enumerate(_pages):
        if page.any():
            for place in np.flatnonzero(page.any(axis=1)):
                taken[_sites[number * _ROWS_IN_A_PAGE + place]] = page[place].copy()
            page.fill(0)
    return taken
