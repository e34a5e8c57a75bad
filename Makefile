PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# More than the cores, since tests also wait for machines.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(10, os.cpu_count() + 3))')
FRAMEWORKS ?= .venv-frameworks
PEERS = .venv-peers
IAM = .venv-iam
S3 = .venv-s3
NTFY = .venv-ntfy
AS_INSTALLED = .venv-installed
RELEASED = .venv-released
RELEASED_COMMIT = dc0130a
PARALLEL = $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal
IN_VM = $(BIN)/pytest -m vm --verbose --durations 8 -raP
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --build-constraints pins/dev.txt
PINNED = $(INSTALL) --constraints pins/dev.txt
FROM_CONDA = micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge
COMPILE = $(BIN)/uv pip compile --quiet --no-config --upgrade --universal --no-header --no-annotate

# Each command that a test starts would otherwise compile gpuprov again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: as-installed bench bench-commands bench-projects data docs pins test-example test-live demo test lint test-integration test-envs test-install test-frameworks test-policy policy-tools test-drivers test-vm test-vm-debian test-vm-containers vm-image format clean

demo: $(VENV)/has-sandbox
	@PATH="$(abspath $(BIN)):$$PATH" bash scripts/demo.sh

test: lint
	$(PARALLEL) -m quick

# ShellCheck on the rendered scripts is among the tests, since it needs them rendered.
lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run $$(find scripts templates gpuprov tests -name '*.sh')

# All that `make test` leaves out, except the system tests.
test-integration: $(VENV)/has-dev
	$(PARALLEL) -m 'not (quick or envs)' tests/integration

test-envs: $(VENV)/has-dev
	$(BIN)/pytest -m envs

test-example: $(VENV)/has-dev
	$(BIN)/pytest -m example -raP

test-install: $(VENV)/has-dev $(RELEASED)/installed
	PATH="$(abspath $(BIN)):$$PATH" bash scripts/test-install.sh
	$(BIN)/pytest -m upgrade tests/system

test-frameworks: $(VENV)/has-dev $(FRAMEWORKS)/installed
	FRAMEWORKS_PYTHON=$(FRAMEWORKS)/bin/python $(BIN)/pytest -m frameworks

# It evaluates the requests that `make test` and `make test-integration` have recorded.
test-policy: $(VENV)/has-dev policy-tools
	$(BIN)/pytest -m policy tests/system/policy

policy-tools: $(IAM)/installed $(PEERS)/installed $(S3)/installed $(NTFY)/installed

test-drivers: $(VENV)/has-dev
	$(BIN)/pytest -m drivers --durations 5 tests/system/drivers

test-vm: test-vm-debian test-vm-containers

test-vm-debian: $(VENV)/has-dev vm-image
	$(IN_VM) tests/system/vm --ignore tests/system/vm/test_containers.py

test-vm-containers: $(VENV)/has-dev vm-image
	$(IN_VM) tests/system/vm/test_containers.py

# It is kept in .vm_cache.
vm-image:
	bash tests/system/vm/image/build.sh

# It spends money on your AWS account, and asks first.
test-live: $(VENV)/has-dev
	$(BIN)/python -m tests.system.live

bench: bench-commands bench-projects

bench-commands: $(VENV)/has-dev $(PEERS)/installed as-installed
	$(BIN)/python -m scripts.bench $(AS_INSTALLED) $(PEERS)

# It downloads about 7 GB.
bench-projects: $(VENV)/has-dev as-installed
	$(BIN)/python -m scripts.bench_projects $(AS_INSTALLED)

# From a wheel and without extras, as users have it.
as-installed: | $(BIN)/uv
	$(PYTHON) -m venv --clear $(AS_INSTALLED)
	$(PINNED) --python $(AS_INSTALLED) .

docs: $(VENV)/has-dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.picture

# Compares the framework tables with the published wheels. ARGS=--write adds new releases.
data: $(VENV)/has-dev
	$(BIN)/python -m scripts.data $(ARGS)

# It needs only uv, so it works while pyproject.toml and the pins disagree.
pins: | $(BIN)/uv
	$(COMPILE) --python-version 3.10 --all-extras --output-file pins/dev.txt pyproject.toml
	$(COMPILE) --python-version 3.10 --output-file pins/frameworks.txt tests/system/frameworks.txt
	$(COMPILE) --python-version 3.10 --output-file pins/peers.txt scripts/bench-peers.txt
	echo ipykernel | $(COMPILE) --python-version 3.12 --output-file pins/example.txt examples/finetune/pyproject.toml -

format: $(VENV)/has-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf $(VENV) .venv-python $(RELEASED) $(FRAMEWORKS) $(PEERS) $(IAM) $(S3) $(NTFY) $(AS_INSTALLED) dist .*_cache .hypothesis

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint pins/dev.txt uv

$(VENV)/has-%: pyproject.toml pins/dev.txt | $(BIN)/uv
	$(PINNED) --python $(VENV) --editable '.[$*]'
	@touch $@

$(RELEASED)/installed: | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(RELEASED)
	$(INSTALL) --python $(RELEASED) 'gpuprov @ git+file://localhost$(CURDIR)@$(RELEASED_COMMIT)'
	@touch $@

# pip installs PyTorch, since its configuration may offer a CPU build in place of a download of several GB.
$(FRAMEWORKS)/installed: tests/system/frameworks.txt pins/frameworks.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(FRAMEWORKS)
	$(BIN)/pip --python $(FRAMEWORKS) install --quiet --no-compile --no-deps --constraint pins/frameworks.txt torch
	$(BIN)/uv pip install --quiet --python $(FRAMEWORKS) --requirements $< --constraints pins/frameworks.txt
	@touch $@

$(IAM)/installed: tests/system/policy/package.json tests/system/policy/package-lock.json
	mkdir -p $(IAM)
	cp $^ $(IAM)
	npm ci --silent --ignore-scripts --prefix $(IAM)
	@touch $@

$(S3)/installed:
	$(FROM_CONDA) seaweedfs=4.18
	@touch $@

$(NTFY)/installed:
	$(FROM_CONDA) ntfy=2.21.0
	@touch $@

$(PEERS)/installed: scripts/bench-peers.txt pins/peers.txt | $(BIN)/uv
	$(PYTHON) -m venv $(PEERS)
	$(INSTALL) --python $(PEERS) --requirements $< --constraints pins/peers.txt
	@touch $@
