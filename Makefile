DATA ?= ../shared/data

# The first of these that is the Python in .python-version, unless PYTHON is given.
VERSION := $(shell cat .python-version)
CANDIDATES = python$(VERSION) python3 "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/$(VERSION)*/bin/python3 \
	$(addsuffix /python$(VERSION),/usr/local/bin /opt/homebrew/bin /usr/bin) \
	"$$(uv python find --system $(VERSION) 2>/dev/null)"
FOUND = $(shell for python in $(CANDIDATES); do \
	"$$python" -V 2>/dev/null | grep -qF 'Python $(VERSION).' && echo "$$python" && break; done)
PYTHON ?= $(or $(FOUND),$(error Python $(VERSION) is needed. Get it from python.org or with \
	'uv python install $(VERSION)', or give its path as PYTHON=))

NEW_VENV = "$(PYTHON)" -m venv --clear $(@D)
PIP = $(@D)/bin/pip install --quiet
TOOLS = .venv-test/bin
UV = .venv-uv/bin/uv

.PHONY: install demo test test-newest docs bench lock

install: .venv/installed

demo: .venv/installed
	.venv/bin/tissuedomains demo -o demo-results --overwrite

test: .venv-test/installed
test-newest: .venv-newest/installed
test-newest: TOOLS = .venv-newest/bin
test test-newest: node_modules/installed
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy
	npm run --silent lint
	$(TOOLS)/mkdocs build --strict --quiet
	$(TOOLS)/pytest -q --numprocesses 2 --dist loadfile

docs: .venv-test/installed
	$(TOOLS)/mkdocs build --strict

bench: .venv/installed .venv-peers/installed
	.venv/bin/python benchmarks/side_by_side.py $(DATA)

# Two locks, because the tests' libraries hold NumPy and imagecodecs below what users get.
COMPILE = $(UV) pip compile --quiet --upgrade --universal --no-annotate \
	--python-version $(VERSION) --custom-compile-command 'make lock' pyproject.toml
lock: .venv-uv/installed
	$(COMPILE) --output-file locks/core.txt
	$(COMPILE) --output-file locks/test.txt --extra test

.venv/installed: locks/core.txt
	$(NEW_VENV)
	$(PIP) --constraint $< --editable .
	touch $@

.venv-test/installed: locks/test.txt
	$(NEW_VENV)
	$(PIP) --constraint $< --editable '.[test]'
	touch $@

.PHONY: .venv-newest/installed
.venv-newest/installed:
	$(NEW_VENV)
	$(PIP) --editable '.[test]'

node_modules/installed: package-lock.json
	npm ci --no-audit --no-fund
	touch $@

.venv-peers/installed: benchmarks/peer-requirements.txt
	$(NEW_VENV)
	$(PIP) --requirement $<
	touch $@

.venv-uv/installed:
	$(NEW_VENV)
	$(PIP) uv
	touch $@
