# `make demo` trains an agent and measures it; `make test` runs the tests. Both set up .venv first.
# `make demo PYTHON=python3.12` chooses the Python for a new .venv.
BIN := .venv/bin
RUN ?= runs/first

.PHONY: demo test test-fast lint

demo: .venv/train.installed
	$(BIN)/jailbreak train --players 2 --steps 300000 --seed 0 --out $(RUN) --resume
	$(BIN)/jailbreak arena $(RUN) greedy --players 2 --deals 1000

test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2

test-fast: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -m "not slow"

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/%.installed: pyproject.toml
	@bash .ci/set-up-venv $*
	@touch $@
