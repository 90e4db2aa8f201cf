# Needs only make and Python 3.11 or later. Each target installs what it uses into .venv.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The tests start many processes, which must not each compile the source afresh.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: demo dev test test-slow lint docs chaos bench

# Options go in ARGS: make demo ARGS="--model openai:NAME"
demo: .venv/.installed
	@$(BIN)/batonpass demo $(ARGS)

dev: .venv/.installed-dev

test: dev
	$(PYTEST) -n 3 -m "not slow" $(ARGS)

test-slow: dev
	$(PYTEST) -n 2 -m slow $(ARGS)

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Serves the manual at http://127.0.0.1:8000, and rebuilds it when a page changes.
docs: dev
	$(BIN)/mkdocs serve $(ARGS)

chaos: dev
	$(BIN)/python -m tests.chaos --runs 1000 --faults 200 $(ARGS)

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing batonpass into .venv"
	@$(INSTALL) --editable ".[web]"
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing batonpass and its development tools into .venv"
	@$(INSTALL) --editable ".[dev]" -c constraints.txt
	@touch .venv/.installed $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "batonpass needs Python 3.11 or later. $(PYTHON) says: $$($(PYTHON) -V 2>&1)"; \
		echo "Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	@$(PYTHON) -m venv .venv
