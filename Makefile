PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check
PEERS = depute floor redel openai_agents pydantic_ai langgraph smolagents dspy

.PHONY: help demo test coverage lint web web-check agui-client reference docs release-check bench

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.demo ## Answer a question from a folder of documents, with the embedded model
	$(BIN)/depute run "$$(cat examples/demo/question.txt)" --docs examples/demo/docs

test: $(VENV)/.dev ## Run the tests; ARGS goes to pytest
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

coverage: ## Run the tests, and report what they leave out of runtime/ and journal/
	$(MAKE) test ARGS=--cov

lint: $(VENV)/.dev ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

web: ## Build the viewer's front end into the package (needs Node 20)
	cd web && npm ci --ignore-scripts --no-audit --no-fund && npm run check && npm run build

web-check: web ## Check that the committed front end matches its source
	test -z "$$(git status --porcelain -- src/depute/viewer/static)"

agui-client: ## Install the official AG-UI client, which tests drive the server with (needs Node 20)
	cd tests/agui/client && npm ci --ignore-scripts --no-audit --no-fund

reference: $(VENV)/.dev ## Write the reference pages and the list of public names again
	$(BIN)/python -m tests.surface
	$(BIN)/python -m tests.reference

docs: $(VENV)/.dev ## Build the manual as a searchable site, in site/
	$(BIN)/mkdocs build
	@echo "Search works only over HTTP: $(BIN)/mkdocs serve"

release-check: $(VENV)/.dev ## Resolve for each system, and try a wheel and a git URL elsewhere
	$(BIN)/python tests/release.py $(ARGS)
	$(BIN)/python -m pytest -m release tests/models/local

bench: $(VENV)/.dev $(PEERS:%=benchmarks/.venvs/%/.ready) ## Measure Depute beside its peers, and at scale
	$(BIN)/python benchmarks/side_by_side.py $(ARGS)
	$(BIN)/python benchmarks/scale.py $(ARGS)
	$(BIN)/python benchmarks/viewer.py
	$(BIN)/python benchmarks/sessions.py
	$(BIN)/python benchmarks/rows.py
	$(BIN)/python benchmarks/workspace.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[local,docs]'
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@

# The base install alone, as each peer has: Pydantic looks through every package for plugins.
benchmarks/.venvs/depute/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable .
	touch $@

benchmarks/.venvs/%/.ready: benchmarks/requirements-peers.txt
	$(PYTHON) -m venv $(@D)
	grep -F '[$*]' $< | $(@D)/bin/python -m pip install --quiet -r /dev/stdin
	touch $@
