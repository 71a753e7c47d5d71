import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws literals from the modules imported so far, which would tie examples to the order of tests.
providers.is_local_module_file = lambda path: False


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests and the benchmarks on a real GPU")


@pytest.fixture(autouse=True, scope="session")
def _own_calibration_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its status, standard output and standard error."""
    from gnn_numba.experiments.cli import main

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def without_declarations():
    """Afterwards, forget the costs that a test has declared."""
    from gnn_numba.instrumentation.counter import declarations, python_calls

    yield
    for declared in (declarations.BY_FUNCTION, declarations.BY_ADDRESS, python_calls._watched):
        declared.clear()
