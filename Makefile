# `make demo` trains an agent and measures it; `make test` runs the tests. Both set up .venv first.
PYTHON ?= python3
BIN := .venv/bin
RUN ?= runs/first

.PHONY: demo test lint

demo: .venv/train.installed
	$(BIN)/jailbreak train --players 2 --steps 300000 --seed 0 --out $(RUN) --resume
	$(BIN)/jailbreak arena $(RUN) greedy --players 2 --deals 1000

test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[$*]"
	touch $@
