"""The process that compiles BACKWARD while a first fit compiles FORWARD."""

import sys
from dataclasses import replace
from unittest import mock

import numba
import pytest

from gnn_numba import GNN
from gnn_numba.engine.bound_graph import Job
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.kernels import progress
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.training import second_compiler
from tests.support import VARIANTS, awkward_graph

GRAPH = awkward_graph(30, 90, 2, 1)
Y = GRAPH.node_labels[:, 0]


@pytest.mark.parametrize(("kind", "schedule"), VARIANTS)
def test_it_compiles_only_what_the_fit_will_call(kind, schedule, monkeypatch):
    model = GNN(kind, schedule=schedule)
    model.fit(GRAPH, Y, epochs=0)
    model = model.with_options(mu=0.01)  # so that some nodes offend
    launched = []
    call, run = CpuDevice.call, CpuDevice.run
    with monkeypatch.context() as patch:
        patch.setattr(CpuDevice, "call", lambda self, *args: launched.append(args[0]) or call(self, *args))
        patch.setattr(CpuDevice, "run", lambda self, *args: launched.append(args[0]) or run(self, *args))
        model.fit(GRAPH, Y, epochs=1)
    launches = second_compiler.backward_launches(replace(model.options, max_neighbours=None), GRAPH.arc_label_dim)
    assert len(launches) > 4
    for kernel, args in launches:
        known = len(kernel.signatures)
        kernel(*args)
        assert kernel in launched and len(kernel.signatures) == known, kernel


@pytest.mark.parametrize(
    ("threads", "executable", "processes"), [(2, "python3", 1), (1, "python3", 0), (2, "blender", 0)]
)
def test_it_starts_once_on_a_spare_core_and_ends_with_the_fit(threads, executable, processes, monkeypatch):
    job = Job.of(problem_of(GNN(), GRAPH, Y).architecture, GRAPH, True)
    monkeypatch.setattr(numba, "get_num_threads", lambda: threads)
    monkeypatch.setattr(sys, "executable", executable)
    with mock.patch.object(second_compiler, "Popen") as popen:
        with second_compiler.on_a_cold_cache(job):
            assert not popen.called  # as on a warm cache
            progress.compiling("one")
            progress.compiling("another")
        progress.compiling("after the fit")
    assert popen.call_count == popen.return_value.kill.call_count == processes
