PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
# Each worker has a control plane of its own, which the tests of one file share.
WORKERS ?= -n 2 --dist loadfile
# The tests start our processes hundreds of times, and with no bytecode kept each start compiles every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check lint unit e2e faults soak differential flink bench docs format clean

demo: $(VENV)/demo.installed
	$(BIN)/yk-shim demo $(ARGS)

# The end-to-end tests often wait, and the linters fit into those gaps.
test: unit
	$(MAKE) --no-print-directory -j2 lint e2e

# Everything that needs no control plane.
check: lint unit

lint: $(VENV)/dev.installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

unit: $(VENV)/dev.installed
	$(BIN)/pytest -q $(WORKERS) tests

e2e: $(VENV)/dev.installed
	$(BIN)/pytest -q $(WORKERS) e2e -m "not slow and not real_flink"

# All 20 faults of docs/faults.md, the slow ones too.
faults: $(VENV)/dev.installed
	$(BIN)/pytest -v e2e/faults --ignore=e2e/faults/test_soak.py $(ARGS)

# Those faults mixed at random, under load.
ROUNDS ?= 20
soak: $(VENV)/dev.installed
	SOAK_ROUNDS=$(ROUNDS) SOAK_SEED=$(SEED) $(BIN)/pytest -q -s e2e/faults/test_soak.py

# Our filters against the real kube-scheduler's, on more cases than `e2e` has time for.
CASES ?= 10000
SEED ?= 0
differential: $(VENV)/dev.installed
	DIFFERENTIAL_CASES=$(CASES) DIFFERENTIAL_SEED=$(SEED) $(BIN)/pytest -q -s e2e/test_differential.py

# Tracking and savepoints against a real Flink, which it downloads. It needs a JDK.
flink: $(VENV)/dev.installed
	$(BIN)/pytest -v e2e -m real_flink $(ARGS)

bench: $(VENV)/dev.installed
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/demo.installed
	$(BIN)/python -m yk_shim.config.reference > docs/settings.md
	$(BIN)/python -m benchmarks.chart docs/performance.md > docs/bind-rate.svg

format: $(VENV)/dev.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "yk-shim needs Python 3.11 or newer; try: make PYTHON=python3.11 $(MAKECMDGOALS)"; exit 1; }
	@# Debian and Ubuntu ship Python without ensurepip; a system pip can stand in for it.
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(PYTHON) -m venv $(VENV); \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		$(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; \
	else \
		$(PYTHON) -c 'import sys; sys.exit("This Python has no pip. Run: sudo apt install python3.%d-venv" % sys.version_info[1])'; \
	fi

$(VENV)/demo.installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing yk-shim into $(VENV) ..."
	@$(INSTALL) -e '.[demo]'
	@touch $@

$(VENV)/dev.installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing yk-shim and its test tools into $(VENV) ..."
	@$(INSTALL) -e '.[demo,dev]'
	@touch $@ $(VENV)/demo.installed
