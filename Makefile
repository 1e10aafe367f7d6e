PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test benchmark chaos

quickstart: .venv/core
	$(BIN)/python examples/quickstart.py

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/python -m windfirm.precompile
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow" $(PYTEST_FLAGS)

benchmark: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/test
	WINDFIRM_CHAOS_FITS=100 $(BIN)/pytest -q tests/test_chaos.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/test .venv/bench .venv/kubernetes: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(@F)]"
	touch $@
