PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Byte-compiling every dependency would double the time of an install.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
BENCH := $(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-only --benchmark-columns=min,median,rounds
SLOWDOWN ?= 15%
SAVED := .benchmarks/baseline
REF ?= $(or $(wildcard $(SAVED)),HEAD)

.PHONY: install report report-full test lint bench bench-save bench-check test-gpu

install: $(VENV)/.base

$(VENV)/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(INSTALL) -e '.[test]'
ifeq ($(shell uname -s),Linux)
	$(INSTALL) -e '.[cuda,mpi]' mpich
endif
	touch $@

report: $(VENV)/.base
	$(BIN)/gnn-numba reproduce --out reports/latest $(ARGS)

report-full: $(VENV)/.base
	$(BIN)/gnn-numba reproduce --full --out reports $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BENCH) $(ARGS)

bench-save:
	rm -rf $(SAVED) && mkdir -p $(SAVED) && cp -Rp gnn_numba instrumentation experiments tests $(SAVED)

bench-check: $(VENV)/.test
	$(BIN)/python -m tests.benchmarks.check $(REF) --slowdown $(SLOWDOWN)

test-gpu: $(VENV)/.test
	$(BIN)/pytest tests/cuda --gpu $(ARGS)
	$(BENCH) --gpu $(ARGS)
