PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo install test test-real test-install gate lint benchmark

demo: $(INSTALLED)
	$(BIN)/spscore export cross-encoder/nli-MiniLM2-L6-H768
	$(BIN)/spscore score examples/nli.jsonl --method mcd_lite

install: $(INSTALLED)

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-real: $(INSTALLED)
	$(BIN)/pytest -m real

test-install: $(INSTALLED)
	$(BIN)/pytest -m install

gate: demo
	$(BIN)/spscore check artifacts/nli.parquet --baseline artifacts/baselines/nli.json
	$(BIN)/pytest -m real tests/real/test_gate.py -k zeroed

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.int8_agreement
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.language_models
	$(BIN)/python -m benchmarks.features

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch --editable ".[export,ray,dev]"
	touch $@
