PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
ESLINT := eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0

.PHONY: install quickstart simuleval test test-slow test-all lint-pages lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/simultrans quickstart --out runs/quickstart

# Without its dependencies, whose pins are old. The test of our agent is skipped if it is missing.
simuleval: install
	$(BIN)/python -m pip install --quiet --no-deps simuleval==1.1.4 textgrid tornado

test: install
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: install
	$(PYTEST) -m 'slow and not long' $(ARGS)

test-all: install
	$(PYTEST) $(ARGS)

lint-pages: install
	npm install --silent --no-save --no-package-lock --prefix .venv/js $(ESLINT)
	NODE_PATH=.venv/js/node_modules .venv/js/node_modules/.bin/eslint simultrans/web/pages

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
