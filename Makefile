PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt

.PHONY: demo test check lint unit e2e bench format clean

demo: $(VENV)/demo.installed
	$(BIN)/yk-shim demo $(ARGS)

test: check e2e

# Everything that needs no control plane.
check: lint unit

lint: $(VENV)/dev.installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

unit: $(VENV)/dev.installed
	$(BIN)/pytest -q tests

e2e: $(VENV)/dev.installed
	$(BIN)/pytest -q e2e

bench: $(VENV)/demo.installed
	$(BIN)/python -m benchmarks $(ARGS)

format: $(VENV)/dev.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "yk-shim needs Python 3.11 or newer; try: make PYTHON=python3.11 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing yk-shim into $(VENV) ..."
	@$(INSTALL) -e '.[demo]'
	@touch $@

$(VENV)/dev.installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing yk-shim and its test tools into $(VENV) ..."
	@$(INSTALL) -e '.[demo,dev]'
	@touch $@ $(VENV)/demo.installed
