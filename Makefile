PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP := $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test check chaos bench bench-peers constraints

demo: $(VENV)/.installed
	@python examples/demo/demo.py

test: $(VENV)/.installed-dev
	@infra/run-tests

check: $(VENV)/.installed-dev
	@ruff check . && ruff format --check --quiet . && mypy && lint-imports

chaos: $(VENV)/.installed-dev
	@python -m tests.faults.chaos $(ARGS)

bench: $(VENV)/.installed-dev
	@python -m benchmarks $(ARGS)

bench-peers: $(VENV)/peers/.installed $(VENV)/pathway/.installed
	@$(VENV)/peers/bin/python -m benchmarks.peers --pathway $(abspath $(VENV))/pathway/bin/python $(ARGS)

# Pins the versions that are installed. Upgrade them first.
constraints: $(VENV)/.installed-dev
	python -m pip freeze --exclude-editable > constraints.txt

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit("Strop needs Python 3.11 or later: make PYTHON=python3.11 ..." * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable . && touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable '.[dev]' && touch $@ $(VENV)/.installed

$(VENV)/peers/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[peers]' && touch $@

# Pathway 0.33 does not import with the newest OpenTelemetry SDK.
$(VENV)/pathway/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pathway==0.33.*' opentelemetry-sdk==1.37.0 && touch $@
