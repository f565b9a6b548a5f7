# `make example` and `make test` are all that a fresh checkout needs. Python packages go into .venv, from uv.lock.

PYTHON ?= python3
BIN := .venv/bin
# Without uv on the PATH, pip fetches a copy into build/.
UV ?= $(or $(shell command -v uv),build/uv/bin/uv)
EXAMPLE := --mode offload --config examples/column_physics/fields.yaml --source examples/column_physics/src

.PHONY: example verify-example gpu-kit test expected reference lint tools intel setup

example: setup
	$(BIN)/loki-transform convert $(EXAMPLE) --build build/example --diff

verify-example: setup tools
	$(BIN)/loki-transform verify $(EXAMPLE)

# Copy build/gpu-kit to a machine with an NVIDIA GPU, and start its `run` there.
gpu-kit: setup tools
	$(BIN)/python benchmarks/gpu_kit.py build/gpu-kit

# `make test INTEL=no` does not install Intel's device, and so leaves out its tests unless it is there.
test: setup tools $(if $(filter no,$(INTEL)),,intel)
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -n auto $(ARGS)

# Writes the generated code that is kept beside its inputs anew.
expected: setup
	$(BIN)/pytest tests/example/test_expected_output.py --update-expected

# Writes the parts of the manual that come from the code anew.
reference: setup
	rm -rf docs/reference
	$(BIN)/loki-transform describe --write docs/reference
	$(BIN)/loki-transform config schema -o docs/configuration.schema.json

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	@tests/tools/install-tools.sh

intel: setup
	@$(BIN)/python tests/tools/install_intel.py

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked
	@touch $@

build/uv/bin/uv:
	$(PYTHON) -m pip install --quiet --target build/uv "uv>=0.13,<0.14"
