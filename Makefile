# Every target is one or two plain commands, which work as well in conda or on Windows.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
READY := .venv/ready
TOO_OLD := recnb needs Python 3.11 or later, not %d.%d. Name one, as in: make demo PYTHON=python3.12
IS_USABLE := import sys; sys.version_info >= (3, 11) or sys.exit("$(TOO_OLD)" % sys.version_info[:2])

.PHONY: demo test test-all lint figures verify lab bench lock

# A .venv that is too old or half made is made again.
$(READY): requirements.lock pyproject.toml
	@if ! $(BIN)/python -c '$(IS_USABLE); import pip' 2> /dev/null; then \
		$(PYTHON) -c '$(IS_USABLE)' && $(PYTHON) -m venv --clear .venv; \
	fi
	$(INSTALL) -r requirements.lock -e .
	touch $@

demo: $(READY)
	$(BIN)/recnb run --demo

test: $(READY)
	$(BIN)/pytest -n auto --dist worksteal

test-all: $(READY)
	$(BIN)/pytest -n auto --dist worksteal -m "slow or not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: $(READY)
	$(BIN)/recnb fetch
	$(BIN)/recnb run --out figures --update-notebooks
	$(BIN)/recnb appendix figures
	$(BIN)/python docs/findings.py

verify: $(READY)
	$(BIN)/recnb verify

lab: $(READY)
	$(BIN)/jupyter lab notebooks

bench: $(READY)
	$(INSTALL) -c requirements.lock -e ".[peers]"
	$(BIN)/python -m venv .venv/lenskit
	.venv/lenskit/bin/python -m pip install --quiet lenskit
	$(BIN)/python -m benchmarks

lock: $(READY)
	$(INSTALL) uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra lab --extra cluster --extra dev \
		--universal --python-version 3.11 --no-header --no-annotate -o requirements.lock
