PYTHON ?= python3
BIN := .venv/bin

PROJECT ?= .
# All that `verdicts audit` imports, except under --replay.
AUDIT_PACKAGES := cryptography filelock lazy-loader numpy pydantic regex rfc3161-client rfc8785 scipy tabulate threadpoolctl tqdm

.PHONY: demo test lint bench bench-gpu audit

# A prediction that dies fails its test, and is a result all the same: the demo fails only without a verdict.
demo: .venv/installed
	@rm -f runs/demo.json
	$(BIN)/pytest experiments/test_hedging.py --verdicts --verdicts-json runs/demo.json \
		|| grep -q '"verdict"' runs/demo.json

test: .venv/dev
	$(BIN)/pytest tests -n 2 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m benchmarks.studies
	$(BIN)/python -m benchmarks.agents
	$(BIN)/python -m benchmarks.scorers
	$(BIN)/python -m benchmarks.inspect_provider --tasks agent --providers hf verdicts --samples 32
	$(BIN)/python -m benchmarks.hypotheses --tables times
	$(BIN)/python -m benchmarks.parts
	$(BIN)/python -m benchmarks.ledger
	$(BIN)/python -m benchmarks.readers

bench-gpu: .venv/dev
	$(BIN)/pytest tests/engine/test_devices.py
	$(BIN)/python -m benchmarks.gpu

audit: .venv-audit/installed
	@.venv-audit/bin/python -m harness audit "$(PROJECT)"

.venv-audit/installed: Makefile
	$(PYTHON) -m venv .venv-audit
	.venv-audit/bin/pip install --quiet $(AUDIT_PACKAGES)
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# Tests compare with steering-vectors and repeng, which ask for older libraries than they need.
.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps steering-vectors==0.12.2 repeng==0.4.0
	touch $@
