# `make example` and `make test` are all that a fresh checkout needs. Python packages go into .venv, from uv.lock.

PYTHON ?= python3
BIN := .venv/bin
# Without uv on the PATH, pip fetches a copy into build/.
UV ?= $(or $(shell command -v uv),build/uv/bin/uv)
EXAMPLE := --mode offload --config examples/column_physics/fields.yaml --source examples/column_physics/src

.PHONY: example verify-example test lint tools setup

example: setup
	$(BIN)/loki-transform convert $(EXAMPLE) --build build/example --diff

verify-example: setup tools
	$(BIN)/loki-transform verify $(EXAMPLE)

test: setup tools
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -n auto $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	@tests/install-tools.sh

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked
	@touch $@

build/uv/bin/uv:
	$(PYTHON) -m pip install --quiet --target build/uv "uv>=0.13,<0.14"
