PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# An editable install compiles nothing, and where Python may not write bytecode every start would do it again.
COMPILE := $(BIN)/python -m compileall -q hallsight correlation exporters fleet processors receivers service simulator
FRONTEND := grafana_app/frontend

# Left to reorder, xdist runs the files with few tests last, and the slowest are among those.
TESTS := --numprocesses 2 --dist loadfile --no-loadscope-reorder --ignore tests/interop

.PHONY: demo test oldest check interop setup frontend format docs bench pins

demo: .venv/product.stamp
	$(BIN)/hallsight demo $(ARGS)

test: setup
	$(BIN)/pytest $(TESTS) $(ARGS)

# pip leaves a user's older library in place if pyproject.toml allows it, so what is allowed must work.
oldest: setup
	$(PYTHON) -m venv build/oldest
	scripts/oldest-versions > build/oldest/constraints.txt
	build/oldest/bin/pip install --quiet --constraint build/oldest/constraints.txt --editable '.[dev]'
	build/oldest/bin/pytest $(TESTS) $(ARGS)

interop: setup
	scripts/build-go-programs
	$(BIN)/pytest tests/interop $(ARGS)

check: .venv/dev.stamp $(FRONTEND)/node_modules/.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scripts/link-sources
	cd build/check && ../../$(BIN)/mypy --config-file ../../pyproject.toml --package hallsight
	cd build/check && ../../$(BIN)/lint-imports --no-logo ../../pyproject.toml
	cd $(FRONTEND) && npm run --silent check

setup: .venv/dev.stamp
	scripts/fetch-programs
	scripts/fetch-conda-programs
	scripts/fetch-browser
	@if command -v npm >/dev/null; then $(MAKE) --silent $(FRONTEND)/node_modules/.stamp; fi

frontend: $(FRONTEND)/node_modules/.stamp
	cd $(FRONTEND) && npm run --silent build

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# Writes the generated pages of docs/.
docs: .venv/dev.stamp
	$(BIN)/python -m scripts.references $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

# Records the versions that are installed in .venv.
pins:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Hallsight into .venv ..."
	$(INSTALL) --editable .
	@$(COMPILE)
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Hallsight and its test tools into .venv ..."
	$(INSTALL) --editable '.[dev]'
	@$(COMPILE)
	@touch $@ .venv/product.stamp

$(FRONTEND)/node_modules/.stamp: $(FRONTEND)/package-lock.json
	@echo "Installing the front end's tools ..."
	cd $(FRONTEND) && npm ci --silent --no-audit --no-fund
	@touch $@
