PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo install test test-real test-install lint benchmark

demo: $(INSTALLED)
	$(BIN)/spscore export cross-encoder/nli-MiniLM2-L6-H768
	$(BIN)/spscore score examples/nli.jsonl --method mcd_lite

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest

test-real: $(INSTALLED)
	$(BIN)/pytest -m real

test-install: $(INSTALLED)
	$(BIN)/pytest -m install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch --editable ".[export,dev]"
	touch $@
