PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Byte-compiling every dependency would double the time of an install.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
BENCH := $(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-only --benchmark-columns=min,median,rounds
SLOWDOWN ?= 25%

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

bench-save: $(VENV)/.test
	$(BENCH) --benchmark-save=baseline $(ARGS)

bench-check: $(VENV)/.test
	@ls .benchmarks/*/*_baseline.json >/dev/null 2>&1 || { echo "There is no baseline: run make bench-save first."; exit 2; }
	$(BENCH) --benchmark-compare --benchmark-compare-fail=min:$(SLOWDOWN) $(ARGS)

test-gpu: $(VENV)/.test
	$(BIN)/pytest tests/cuda --gpu $(ARGS)
	$(BENCH) --gpu $(ARGS)
