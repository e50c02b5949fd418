# Every target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
DROPEXP := $(BIN)/dropexp
# Many tests wait for subprocesses, so three workers also suit two cores.
PYTEST := $(BIN)/pytest --quiet --numprocesses 3

.PHONY: install demo sweep studies docs lint test code-coverage soak crosscheck bench scale simulations example

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv/installed-docs: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[docs]'
	touch $@

.venv/installed-torch: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'torch>=2.16' jax statsmodels lightning optuna ipykernel nbclient transformers accelerate absl-py namex optree ml-dtypes
# Keras needs h5py only to save models, and h5py has no wheel for Python 3.15.
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps keras
	touch $@

demo sweep: install
	$(DROPEXP) run configs/$@.yaml
	$(DROPEXP) plot $@
	$(DROPEXP) report $@
	$(DROPEXP) check $@

studies: install
	set -e; for config in configs/*.yaml; do \
		$(DROPEXP) run $$config; $(DROPEXP) report $$config; $(DROPEXP) check $$config; \
	done

docs: .venv/installed-docs
	$(BIN)/zensical build --clean --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(PYTEST)

code-coverage: .venv/installed-dev
	$(PYTEST) --cov --cov-report term --cov-report html

soak: .venv/installed-dev
	GENERATED_STUDY_COUNT=128 $(PYTEST) tests/workflows/test_generated_studies.py
	$(BIN)/python scripts/soak.py

crosscheck: .venv/installed-torch
	$(BIN)/pytest --quiet crosscheck

bench: .venv/installed-torch
	$(BIN)/python benchmarks/identical_arithmetic.py
	$(BIN)/python benchmarks/small_networks.py
	$(BIN)/python benchmarks/tuning.py
	$(BIN)/python benchmarks/less_work.py
	$(BIN)/python benchmarks/features.py

scale: install
	$(BIN)/python benchmarks/large_store.py

simulations: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python scripts/measure_coverage.py
	$(BIN)/python scripts/measure_placebo.py

example: install
	rm -rf results/example
	$(DROPEXP) run configs/sequential.yaml --set name=example
	$(DROPEXP) report example
