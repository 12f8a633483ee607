PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: install demo test test-lowest docs bench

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
	$(BIN)/mkdocs build --strict --quiet
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# `test` takes the newest release of each dependency, and this the oldest that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[test]'
	.venv-lowest/bin/pytest -q --numprocesses 2 --dist loadfile -W ignore

docs: .venv/test-installed
	$(BIN)/mkdocs build --strict

bench: .venv/test-installed .venv-peers/installed
	$(BIN)/python benchmarks/side_by_side.py $(DATA)
