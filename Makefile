PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart simuleval test lint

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
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
