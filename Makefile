PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo run test lint canary bench

demo: $(INSTALLED)
	@$(BIN)/subwatch demo

run: $(INSTALLED)
	@$(BIN)/subwatch run $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -q $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

canary: $(INSTALLED)
	$(BIN)/python -m pytest -v -rs canary $(ARGS)

bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(ARGS)

# Set-up talks on stderr, so that `make run` can be piped.
$(INSTALLED): pyproject.toml
	@echo "Setting up $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' >&2
	@touch $@
