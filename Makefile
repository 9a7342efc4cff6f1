PYTHON ?= python3
SCENARIO ?= scenarios/urban_rush.yaml
BIN := .venv/bin

.PHONY: run test lint docs

run: .venv/.installed
	$(BIN)/fedcav-sim run $(SCENARIO) $(ARGS)

test: lint
	$(BIN)/python -m compileall -q fedcav sim  # once, even if PYTHONDONTWRITEBYTECODE would have each worker do it
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

docs: .venv/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site
	@echo "Open site/index.html"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("fedcav-sim needs Python 3.15 or later, and $(PYTHON) is " + sys.version.split()[0] + ". Name another: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[docs]'
	touch $@ .venv/.installed

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/.installed .venv/.installed-docs
