"""Tests of the host's side of the CUDA backend, and of the kernels' machine code. `test_cuda.py` runs them.

The emulator idles in them, so every result is zero.
"""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numba import cuda

from gnn_numba import GNN, Graph
from gnn_numba.engine import epoch
from gnn_numba.engine.labels import Dropout
from gnn_numba.engine.solvers import Anderson
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.kernels import objective, segments
from gnn_numba.kernels.cuda import CHOICE
from gnn_numba.kernels.cuda.device import CudaDevice
from gnn_numba.options import KINDS, LOSSES
from gnn_numba.training.losses import CRITERIA
from gnn_numba.training.optimizers import OPTIMIZERS, Optimizer
from tests.cuda import builds, emulator
from tests.support import ROOT, awkward_graph, python

GRAPH = awkward_graph(300, 1200, 4, 0, graphs=4)
Y = np.arange(GRAPH.num_nodes) % 2
STEPS = ("transition_step", "adjoint_step")
# Kernels that add into float64 sums, and those that read them.
ACCUMULATORS = {*STEPS, "segment_sum", "runs_of_rows", "collect", "remember", "loss_gradient", "penalty"}
ACCUMULATORS |= {"penalty_gradient", "output_weight_gradient", "transition_weight_gradient", "linear_weight_gradient"}
ACCUMULATORS |= {"forcing_weight_gradient", "source_gradient", "target_gradient", "arc_label_gradient"}
ACCUMULATORS |= {"sums_of_activations", "sums_of_deltas"}
READERS = {"sgd", "rprop", "adam"}


@pytest.fixture(autouse=True, scope="module")
def _idling():
    with emulator.idling():
        yield


def in_new_thread(job, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job, *args).result()


def gpus_used_by(job):
    before = emulator.counts()
    job()
    return np.flatnonzero((emulator.counts() - before).any(0)).tolist()


def fit(**settings):
    return GNN(backend="cuda").fit(GRAPH, Y, epochs=2, progress=False, **settings)


# The host


@pytest.mark.parametrize(
    ("options", "most_launches", "most_reads"),
    [
        ({"tol": 0, "max_iter": 10}, 66, 4),
        ({"tol": 0, "max_iter": 100}, 426, 4),
        ({"tol": 0, "max_iter": 10, "backward": "unrolled"}, 148, 3),
        ({"tol": 0, "max_iter": 10, "schedule": "table"}, 96, 4),
        ({}, 61, 6),
    ],
    ids=str,
)
def test_an_epoch_keeps_to_its_launches_and_reads(options, most_launches, most_reads):
    """One of the reads is for the callback's copy of the weights."""
    marks = []
    model = GNN(backend="cuda", **options)
    model.fit(GRAPH, Y, epochs=2, progress=False, callback=lambda _: marks.append(emulator.counts().sum(1)))
    launches, reads, writes, allocations = marks[1] - marks[0]
    assert 0 < launches <= most_launches and 0 < reads <= most_reads and writes == allocations == 0, marks[1] - marks[0]


def test_batches_validation_and_a_resume(tmp_path):
    run = {"batch_size": 2, "validation": [0, 1], "checkpoint": tmp_path / "run", "progress": False}
    GNN(backend="cuda").fit(GRAPH, Y, epochs=2, **run)
    model = GNN(backend="cuda")
    assert model.fit(GRAPH, Y, epochs=3, resume=True, **run)["epoch"].tolist() == [1, 2, 3]
    assert model.predict(GRAPH).shape == Y.shape


def test_a_launch_has_the_parameters_that_numba_cuda_would_give_it():
    launch, compared = CudaDevice.launch, []

    def both_ways(device, kernel, blocks, threads, shared, *args):
        with mock.patch("numba.cuda.dispatcher.launch") as last_call:
            launch(device, kernel, blocks, threads, shared, *args)
            if blocks:
                kernel[blocks, threads, 0, shared](*args)
                compared.append(last_call.call_args_list)

    with mock.patch.object(CudaDevice, "launch", both_ways), pytest.warns(match="Grid size"):
        fit()
    assert len(compared) > 100
    for ours, theirs in compared:
        _, config, function, *parameters = ours.args
        _, their_config, their_function, *their_parameters = theirs.args
        assert function is their_function
        assert all(getattr(config, name) == getattr(their_config, name) for name in ("grid", "block", "shmem_size"))
        assert list(map(as_bytes, parameters)) == list(map(as_bytes, their_parameters))


def as_bytes(parameter):
    return np.asarray(parameter).tobytes()


def test_the_chosen_gpu_holds_in_every_thread(monkeypatch):
    monkeypatch.setenv(CHOICE, "1")

    def job():
        cuda.select_device(0)
        outputs, pullback = GNN(backend="cuda", outputs=1).vjp(GRAPH)
        assert cuda.get_current_device().id == 0  # the caller's own is left as it was
        assert in_new_thread(pullback, outputs)["output.W0"].shape == (16, 12)
        in_new_thread(fit)

    assert gpus_used_by(lambda: in_new_thread(job)) == [1]


def test_a_launcher_does_not_override_the_caller(monkeypatch):
    monkeypatch.setenv("SLURM_LOCALID", "1")
    assert gpus_used_by(lambda: in_new_thread(lambda: (cuda.select_device(0), fit()))) == [0]


IN_A_NEW_PROCESS = """
import logging, sys, threading
from numba import cuda
from gnn_numba.kernels.cuda import open_cuda
from tests.cuda.emulator import counts, variable
variable("idle").value = 1
logging.basicConfig(stream=sys.stdout)
{}
thread = threading.Thread(target=lambda: open_cuda("float32"))
thread.start()
thread.join()
print(counts().any(0).tolist())
"""


def test_a_thread_follows_the_gpu_that_the_process_has_chosen():
    code = IN_A_NEW_PROCESS.format("cuda.select_device(0)")
    assert python("-c", code, SLURM_LOCALID="1").endswith("[True, False]\n")


def test_the_cache_is_silent_when_warm_and_notices_swapped_entries(tmp_path):
    def compiles():
        said = python("-c", IN_A_NEW_PROCESS.format(""), NUMBA_CACHE_DIR=str(tmp_path), SLURM_LOCALID="1")
        assert said.endswith("[False, True]\n")
        return "compiling" in said

    assert compiles() and not compiles()
    first, second = sorted(tmp_path.rglob("*clear*.nbc"))
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)
    assert compiles()


# The machine code


def launch_every_kernel():
    hub = np.zeros(2 * segments.RUN, int)
    graph = Graph([hub, hub], np.ones((2, 2)), np.ones(len(hub)))
    for kind, name, solver in itertools.product(KINDS, LOSSES, ("plain", "gauss-seidel")):
        y = np.arange(2) if CRITERIA[name].probabilities else np.ones(2)
        model, loss = problem_of(GNN(kind, backend="cuda", loss=name, solver=solver), graph, y).bind_supervised()
        model.keep_deltas()
        epoch.forward(model)
        epoch.backward(model, loss)
        model.label_gradient()
        mixer = Anderson(model.x)
        mixer.anderson_blend(mixer.anderson(0)[0])
        Dropout(model.bound).dropout(1)
        bound, outputs = model.bound, model.G.outputs
        bound.run(objective.activate, bound.each_node, True, outputs)
        bound.run(objective.through_activation, bound.each_node, True, outputs, outputs)
        model.parameters.collect()
        for optimizer in OPTIMIZERS:
            Optimizer(optimizer, 0.1, 0.0, model.parameters).update(1)


@pytest.fixture(scope="module")
def every_build():
    return {build: build.ptx for build in builds.builds_of(launch_every_kernel)}


def operations(ptx, suffix):
    """The names of the instructions that match a suffix."""
    return set(re.findall(rf"^\s*(?:@\S+\s+)?([a-z0-9]+)\.[\w.]*{suffix}", ptx, re.MULTILINE))


def test_every_kernel_builds_with_few_spills_and_no_atomics_or_long_divisions(every_build):
    assert builds.kernel_names() <= {build.name for build in every_build}
    for build, ptx in every_build.items():
        assert "sm_90a" in ptx and build.stack <= 64, build
        assert not {"atom", "red"} & operations(ptx, ""), build
        assert not {"div", "rem"} & operations(ptx, "[su]64"), build


def test_float32_kernels_use_float64_only_to_accumulate(every_build):
    for build, ptx in every_build.items():
        name = re.sub("loss_gradient.*", "loss_gradient", build.name)
        allowed = (
            {"add", "cvt", "ld", "st", "mov"} if name in ACCUMULATORS else {"ld", "cvt"} if name in READERS else ()
        )
        assert operations(ptx, "f64") <= set(allowed), build


def test_float64_kernels_build_too():
    found = builds.builds_of(lambda: GNN(backend="cuda", dtype="float64", outputs=1).vjp(GRAPH))
    step = next(build for build in found if build.name == STEPS[0])
    assert "fma" in operations(step.ptx, "f64")  # so the check above can see arithmetic


def test_the_loops_can_fill_half_of_an_h100_from_shared_memory():
    found = builds.builds_of(builds.default_fit)
    steps = [build for build in found if build.name in STEPS]
    assert len(steps) == 2
    for build in steps:
        ptx = build.ptx
        assert build.occupancy >= 0.5 and "ld.shared" in ptx and not re.search(r"\bld\.[fsubv]\d", ptx), build
    documented = re.findall(r"^\| `(\w+)` \| \d", (ROOT / "docs" / "cuda.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", builds.table(found))) == set(documented)
