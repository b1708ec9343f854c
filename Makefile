# `make demo` trains two agents and measures them; `make test` runs the tests. Each sets up .venv.
# `make demo PYTHON=python3.12` chooses the Python for a new .venv.
BIN := .venv/bin
RUN ?= runs/demo

.PHONY: demo test test-fast test-llm lint

demo: .venv/train.installed
	$(BIN)/jailbreak train --players 2 --opponents heuristic --steps 100000 --seed 0 \
		--out $(RUN)/sb3 --resume
	$(BIN)/jailbreak selfplay --players 2 -o rounds=1 --steps 500000 --seed 0 \
		--out $(RUN)/selfplay --resume
	$(BIN)/jailbreak arena $(RUN)/selfplay $(RUN)/sb3 greedy --players 2 --deals 500

test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2

test-fast: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -m "not slow"

# Downloads SmolLM2 (270 MB), serves it on 127.0.0.1, plays it, and trains it for a few steps.
test-llm: .venv/llm-check.installed
	OMP_NUM_THREADS=1 $(BIN)/python tests/real_language_model.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/%.installed: pyproject.toml
	@bash .ci/set-up-venv $*
	@touch $@
