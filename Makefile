PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Byte-compiling every dependency would double the time of an install.
# Python then compiles what the tests import, and must be free to keep that for their many subprocesses.
unexport PYTHONDONTWRITEBYTECODE
PIP_INSTALL := -m pip install --quiet --no-compile
INSTALL := $(BIN)/python $(PIP_INSTALL)
PYTEST := -m pytest -n 2 --dist worksteal --durations 10
BENCH := $(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-only --benchmark-columns=min,median,rounds
TORCH ?= torch==2.13.0
WHEEL := build/wheel
SLOWDOWN ?= 15%
SAVED := .benchmarks/baseline
REF ?= $(or $(wildcard $(SAVED)),HEAD)
# Each dependency of pyproject.toml at its lower bound, one on a line.
LOWER_BOUNDS := sed -n '/^dependencies/,/^]/s/^ *"\([a-z-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml

.PHONY: install report report-full test test-all test-lowest test-oldest-numba test-emulator test-gpu lint bench bench-save bench-check

install: $(VENV)/.base

$(VENV)/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(INSTALL) -e '.[test]'
	touch $@

$(VENV)/.all: $(VENV)/.test
	$(INSTALL) $(TORCH) -e '.[lint,sklearn,test-libraries]' torch-geometric
ifeq ($(shell uname -s),Linux)
	$(INSTALL) $(TORCH) -e ".[$$($(BIN)/python tests/cuda/toolkit.py),mpi,metis]" mpich
endif
	touch $@

report: $(VENV)/.base
	$(BIN)/gnn-numba reproduce --out reports/latest $(ARGS)

report-full: $(VENV)/.base
	$(BIN)/gnn-numba reproduce --full --out reports $(ARGS)

test: $(VENV)/.test
	$(BIN)/python $(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/.all
	$(BIN)/python $(PYTEST) $(ARGS)

test-lowest: BOUNDS := $(LOWER_BOUNDS)
test-oldest-numba: BOUNDS := $(LOWER_BOUNDS) | grep '^numba='
test-lowest test-oldest-numba:
	test -x $(VENV)-$@/bin/python || $(PYTHON) -m venv $(VENV)-$@
	$(BOUNDS) > $(VENV)-$@/bounds.txt
	$(VENV)-$@/bin/python $(PIP_INSTALL) -c $(VENV)-$@/bounds.txt -e '.[test]'
	CI= NUMBA_CACHE_DIR=$(abspath $(VENV)-$@)/cache $(VENV)-$@/bin/python $(PYTEST) $(ARGS)

test-emulator: $(VENV)/.all
	CUDA_TEST_DTYPE=float64 $(BIN)/python -m tests.cuda.emulator pytest tests/cuda/on_device.py $(ARGS)
	$(BIN)/python -m tests.cuda.emulator --reverse pytest tests/cuda/on_device.py $(ARGS)

test-gpu: $(VENV)/.all
	$(BIN)/pytest tests/cuda --gpu $(ARGS)
	$(BENCH) --gpu $(ARGS)

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	# Types and layers are checked on the wheel, in which the three folders are one package.
	rm -rf $(WHEEL) && $(BIN)/hatchling build --target wheel --directory $(WHEEL)
	$(BIN)/python -m zipfile --extract $(WHEEL)/*.whl $(WHEEL)
	cd $(WHEEL) && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache gnn_numba
	cd $(WHEEL) && $(abspath $(BIN))/lint-imports $(CURDIR)/pyproject.toml --no-cache --no-logo

bench: $(VENV)/.test
	$(BENCH) $(ARGS)

bench-save:
	rm -rf $(SAVED) && mkdir -p $(SAVED) && cp -Rp gnn_numba instrumentation experiments tests $(SAVED)

bench-check: $(VENV)/.test
	$(BIN)/python -m tests.benchmarks.check $(REF) --slowdown $(SLOWDOWN)

include docs/docs.mk
