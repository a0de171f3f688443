PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: help install run test test-slow test-lowest lint bench statistics-check gpu-compile gpu-check

help:  ## Show these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' Makefile

install: .venv/.installed  ## Build .venv, with pinned versions

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev,cuda]'
	touch $@

run: install  ## Run a small sweep, and print its ranking
	$(BIN)/rlbench train -m env=taxi algo=q_learning,sarsa algo.alpha=0.1,0.2,0.5,0.9 seeds=30

test: lint gpu-compile  ## Run the linters, build the GPU kernels, and run the tests
	$(BIN)/pytest -n auto --dist worksteal -m 'not slow'

test-slow: install  ## Run the tests that `make test` leaves out
	$(BIN)/pytest -n auto --dist worksteal -m slow

test-lowest:  ## Run the tests with the lowest version of each library that we declare
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) scripts/lowest_versions.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet -c .venv-lowest/constraints.txt -e '.[dev,cuda]'
	.venv-lowest/bin/pytest -n auto --dist worksteal

lint: install  ## Run ruff, mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv-peers/.installed: scripts/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r $<
	.venv-peers/bin/pip install --quiet --no-deps mushroom-rl==1.10.2
	touch $@

bench: install .venv-peers/.installed  ## Time rlbench beside JAX, rejax, Stable-Baselines3 and MushroomRL (Linux)
	$(BIN)/python scripts/bench --peers $(CURDIR)/.venv-peers/bin/python

statistics-check: install  ## Simulate the verdicts, and compare with AdaStop and rliable
	$(PYTHON) -m venv .venv-statistics
	.venv-statistics/bin/pip install --quiet -r scripts/statistics_check/requirements.txt
	$(BIN)/python scripts/statistics_check --peers $(CURDIR)/.venv-statistics/bin/python

gpu-compile: install  ## Build every kind of GPU kernel, which needs no GPU
	$(BIN)/python scripts/gpu_compile.py

gpu-check: install  ## Check and measure a GPU. PEERS names a Python whose JAX can use it
	$(BIN)/python scripts/gpu_check $(if $(PEERS),--peers $(PEERS))
