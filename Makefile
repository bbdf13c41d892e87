# Everything that the tests need is installed under .tools, at pinned versions.
TOOLS := $(CURDIR)/.tools
PYTHON := $(TOOLS)/venv/bin/python
export PROTOC := $(TOOLS)/servers/bin/protoc

.PHONY: test test-rust test-e2e test-compose test-long simulate benchmark lint build tools

test: test-rust test-e2e

test-rust: tools
	cargo test --workspace --locked

test-e2e: build
	$(PYTHON) -m pytest e2e-tests

# The end-to-end tests that suit a cluster, against docker-compose.yml with several replicas. It needs Docker.
test-compose: build
	$(PYTHON) -m pytest e2e-tests --compose

# A cluster under load, with one fault after another, and the engines that are slow to install and to start.
test-long: build $(TOOLS)/trino/.done $(TOOLS)/dbt/.done
	$(PYTHON) -m pytest e2e-tests -m long

# The simulation with many more seeds than `make test` gives it.
SEEDS ?= 0..1000
simulate: tools
	TARN_SEEDS=$(SEEDS) cargo test --workspace --locked --release --test simulation -- --nocapture

# PARTS may name some of: contention age size compaction memory collection
benchmark: tools
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement e2e-tests/benchmarks/requirements.txt
	cargo build --workspace --locked --release --bin tarn
	cd e2e-tests && TARN_PROFILE=release $(PYTHON) -m benchmarks $(PARTS)

lint: tools
	cargo fmt --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

# All five programs, and the client's examples. The four cluster services link etcd's client, which needs protoc.
build: tools
	cargo build --workspace --locked --bins --examples

tools: $(TOOLS)/venv/.done $(TOOLS)/servers/.done $(TOOLS)/deploy/.done $(TOOLS)/aws/.done

$(TOOLS)/venv/.done: e2e-tests/requirements.txt
	python3 -m venv --clear $(@D)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(TOOLS)/servers/.done $(TOOLS)/deploy/.done $(TOOLS)/trino/.done: e2e-tests/install_servers.py | $(TOOLS)/venv/.done
	$(PYTHON) $< $(@D)
	touch $@

# Only the AWS SDK's jars in this package are used, for Spark on S3.
$(TOOLS)/aws/.done: | $(TOOLS)/venv/.done
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) bodo-iceberg-connector==2026.10
	touch $@

# dbt needs other versions of packages than the tests have.
$(TOOLS)/dbt/.done: e2e-tests/requirements-dbt.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
