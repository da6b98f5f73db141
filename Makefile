VENV ?= .venv
BIN := $(VENV)/bin
SUITS = -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
# The python3 that comes with macOS is too old, and a newer one often has only its full name.
PYTHON ?= $(shell for each in python3 python3.15 python3.14 python3.13 python3.12 python3.11; do \
	$$each $(SUITS) && echo $$each && exit; done; echo python3)
GENERATED_SQL := kernel/statekernel/drivers/sqlite/generated.py
PRINT_SQL := $(BIN)/python -m statekernel.drivers.sqlite.generate
PRINT_OPENAPI := $(BIN)/python -m statekernel_service.api.app
# Without npm, the tests that need these skip.
NODE_MODULES := $(if $(shell command -v npm),tests/js/node_modules examples/react/node_modules)

.PHONY: run test test-hosts record-hosts check-install lint format generate bench torture stress new-venv

run: $(VENV)/.runtime ## Serve the example, with its state in .state
	STATEKERNEL_STATE_ROOT="$${STATEKERNEL_STATE_ROOT:-.state}" $(BIN)/statekernel serve examples/board.py

test: $(VENV)/.dev $(NODE_MODULES)
	@# With bytecode cached, as the tests start many processes. They wait a lot, hence the extra one.
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 3 --dist loadgroup --no-loadscope-reorder

test-hosts: $(VENV)/.dev .hosts/npm/node_modules .hosts/wheels ## Takes HOST; see docs/hosts.md
	@# A folder of its own, or pytest would try to clear those of `make test` from inside the namespace.
	tests/hosts/run.sh $(VENV) pytest -v --basetemp=/tmp/statekernel-hosts-$$(id -u) tests/hosts $(if $(HOST),-k $(HOST))

record-hosts: $(VENV)/.dev .hosts/npm/node_modules ## Rewrites tests/hooks/recorded; takes HOST
	tests/hosts/run.sh $(VENV) python -m hosts.record $(HOST)

check-install: ## Installs outside the checkout and uses each part; takes SOURCE=git and LOWEST=1
	$(PYTHON) tests/distribution/check.py $(if $(SOURCE),--source $(SOURCE)) $(if $(LOWEST),--lowest)

lint: $(VENV)/.dev ## Also fails if a generated file is stale
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(PRINT_SQL) | diff -u $(GENERATED_SQL) -
	$(PRINT_OPENAPI) | diff -u openapi/openapi.json -
	$(BIN)/python docs/generate_api.py --check

format: $(VENV)/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

generate: $(VENV)/.dev
	$(PRINT_SQL) > $(VENV)/generated && cp $(VENV)/generated $(GENERATED_SQL)
	$(PRINT_OPENAPI) > $(VENV)/generated && cp $(VENV)/generated openapi/openapi.json
	$(BIN)/python docs/generate_api.py

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

torture: $(VENV)/$(if $(filter-out sqlite,$(STORE)),.dev,.runtime) ## Takes STORE, KILLS and SEED; see docs/proof.md
	PYTHONPATH=tests $(BIN)/python -m torture $(if $(STORE),--store $(STORE)) $(if $(KILLS),--kills $(KILLS)) $(if $(SEED),--seed $(SEED))

stress: $(VENV)/.dev ## Fuzzes the parsers and the API, and tries each limit
	PYTHONPATH=tests $(BIN)/python -m stress.fuzz 5000
	PYTHONPATH=tests $(BIN)/python -m stress.limits
	$(PYTHON) -m venv $(VENV)/schemathesis && $(VENV)/schemathesis/bin/pip install --quiet schemathesis
	$(BIN)/python tests/stress/api.py $(VENV)/schemathesis/bin/schemathesis

.hosts/npm/node_modules: tests/hosts/package.json
	mkdir -p $(@D) && cp $< $(@D) && cd $(@D) && npm install --no-audit --no-fund
	touch $@

# What a generated plugin installs, as the hosts run with no network.
.hosts/wheels: pyproject.toml | $(VENV)/.runtime
	$(BIN)/pip download --quiet --dest $@ '.[mcp]'
	touch $@

%/node_modules: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
	touch $@

# Only a folder that is a virtual environment is cleared.
new-venv:
	@$(PYTHON) $(SUITS) || { echo "statekernel needs Python 3.11 or newer, which $(PYTHON) is not." \
		"Install one, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

$(VENV)/.runtime: pyproject.toml $(shell $(BIN)/python $(SUITS) || echo new-venv)
	test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
