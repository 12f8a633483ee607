PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: install demo test bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test-installed: .venv/installed
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

.venv-peers/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

demo: .venv/installed
	$(BIN)/tissuedomains demo -o demo-results --overwrite

test: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

bench: .venv/test-installed .venv-peers/installed
	$(BIN)/python benchmarks/side_by_side.py $(DATA)
