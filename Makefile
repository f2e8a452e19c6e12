# Each target sets up what it needs, in $(VENV) and $(EZAI_CACHE). docs/contributing.md describes them.

PYTHON ?= python3
VENV ?= .venv
EZAI_CACHE ?= $(CURDIR)/.cache
TEST_EXTRA ?= test
export EZAI_CACHE

PY = $(VENV)/bin/python
INSTALL = $(PY) -m pip install --quiet --disable-pip-version-check --no-compile
PYTEST = $(PY) -m pytest --quiet

.PHONY: demo demo-local demo-recording test test-slow test-long test-all lint live bench catalog

demo: $(VENV)/.package
	@$(PY) examples/quickstart.py

demo-local: $(VENV)/.extra-live
	$(PY) .ci/local_model.py install
	@$(PY) .ci/local_model.py run $(PY) examples/quickstart.py $(ARGS)

demo-recording:
	$(MAKE) demo-local ARGS=--record

test: $(VENV)/.extra-$(TEST_EXTRA)
	$(PYTEST) -n auto -m "not slow" $(ARGS)

# These often wait, so they get one more worker than there are cores.
test-slow: $(VENV)/.extra-test
	.ci/system-packages
	.ci/mcp-servers
	$(PYTEST) -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal -m "slow and not long" $(ARGS)

test-long: $(VENV)/.extra-test
	.ci/system-packages
	$(PYTEST) -n auto --dist worksteal -m long $(ARGS)

test-all: test test-slow test-long

lint: $(VENV)/.extra-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy --strict

live: $(VENV)/.extra-test $(VENV)/.extra-live
	.ci/mcp-servers --all
	$(PY) .ci/mcp-tool-lists
	$(PY) .ci/local_model.py install llama redis
	$(PY) -m pytest --verbose -rs tests/live $(ARGS)

bench: $(VENV)/.package
	$(PY) -m tests.benchmarks $(ARGS)

catalog: $(VENV)/.extra-test
	$(INSTALL) --upgrade genai-prices
	rm -f $(EZAI_CACHE)/litellm-*.whl
	$(PY) -m pip download --quiet --no-deps --only-binary :all: --dest $(EZAI_CACHE) litellm
	$(PY) .ci/generate_catalog.py $(EZAI_CACHE)/litellm-*.whl

# Older pips cannot install in place without a setup.py, or into another environment.
$(VENV)/.made:
	test -x $(PY) || $(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=22.3"
	@touch $@

$(VENV)/.package: setup.cfg $(VENV)/.made
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.extra-%: setup.cfg $(VENV)/.made
	$(INSTALL) --editable ".[$*]"
	@touch $@
