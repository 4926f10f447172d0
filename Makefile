PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CLI ?= 2.1.358
CODEX ?= 0.177.4
JOBS ?= 3
SEEDS ?= 1-300
PYTEST := $(BIN)/python -m pytest -q -rsf --show-capture=stdout

.PHONY: demo run test windows lint canary conformance generated bench latency hooks recipes picture

demo: $(INSTALLED)
	@$(BIN)/subwatch demo

run: $(INSTALLED)
	@$(BIN)/subwatch run $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -q $(ARGS)

windows: $(INSTALLED)
	tests/wine $(VENV) -m pytest -q $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

canary: $(INSTALLED)
	$(PYTEST) -n $(JOBS) canary $(ARGS)

# The quick scenarios, on one version of each CLI from npm. `ARGS="-m slow"` runs the others.
conformance: $(INSTALLED)
	canary/isolated claude@$(CLI) codex@$(CODEX) $(PYTEST) -n $(JOBS) canary/test_live.py -m 'not slow' $(ARGS)

generated: $(INSTALLED)
	canary/isolated claude@$(CLI) $(PYTEST) -n $(JOBS) canary/test_generated.py --seeds $(SEEDS) $(ARGS)

bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(ARGS)

latency: $(INSTALLED)
	@canary/isolated claude@$(CLI) $(BIN)/python -m canary.latency $(ARGS)

hooks: $(INSTALLED)
	@canary/isolated claude@$(CLI) $(BIN)/python -m canary.score_hooks --jobs $(JOBS) $(ARGS)

# The Agent SDK is large and only one recipe needs it, so it is not among the development extras.
recipes: $(INSTALLED)
	@$(BIN)/pip install --quiet --disable-pip-version-check claude-agent-sdk
	canary/isolated claude@$(CLI) $(PYTEST) canary/test_recipes.py $(ARGS)

picture: $(INSTALLED)
	$(BIN)/python docs/picture.py docs/list.svg

# Set-up talks on stderr, so that `make run` can be piped.
$(INSTALLED): pyproject.toml
	@echo "Setting up $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' >&2
	@touch $@
