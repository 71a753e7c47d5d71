"""The line that shows a compilation."""

import io
import sys

import pytest

from gnn_numba.kernels import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_sees_it_and_it_is_erased(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress.erasing():
        progress.compiling("table_transition")
        assert ("table_transition" in stream.getvalue()) == is_terminal
    assert "\n" not in stream.getvalue() and not stream.getvalue().rstrip("\r").rpartition("\r")[2].strip()
