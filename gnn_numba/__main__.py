"""`python -m gnn_numba` is the `gnn-numba` command."""

import atexit
import gc
import sys
from collections.abc import Sequence

from gnn_numba.experiments import cli


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command as the whole of a process. Returns the exit status."""
    atexit.register(gc.freeze)  # Python's last collection would spend most of a second on Numba's objects
    return cli.main(argv)


if __name__ == "__main__":
    sys.exit(main())
