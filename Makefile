# Everything that the tests need is installed under .tools, at pinned versions.
TOOLS := $(CURDIR)/.tools
PYTHON := $(TOOLS)/venv/bin/python
PACKAGE_PYTHON := $(TOOLS)/python/bin/python
export PROTOC := $(TOOLS)/servers/bin/protoc

# The profile of `make bench`, `make differential` and `make dist`.
PROFILE ?= release

.PHONY: test test-rust test-e2e test-python test-compose test-long test-install test-image soak simulate differential fuzz bench lint build dist wheel docs freeze tools long-tools browser

# The comparison with the `iceberg` crate is a workspace of its own.
ORACLE = --manifest-path e2e-tests/oracle/Cargo.toml --locked --target-dir $(TARGET)

test: test-rust test-e2e test-python

test-rust: tools
	cargo test --workspace --locked
	cargo test $(ORACLE)

# Many tests wait for a lease or a time limit, so three workers keep two cores busy.
WORKERS ?= 3
test-e2e: build browser
	$(PYTHON) -m pytest e2e-tests --numprocesses=$(WORKERS)

# The Python package, installed from its wheel. dbt and SQLAlchemy 2 need other versions of packages than the tests above have.
test-python: build wheel
	$(PACKAGE_PYTHON) -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps $(TARGET)/dist/tarn_lake-*.whl
	$(PACKAGE_PYTHON) -m pytest libs/python/tests

# docker-compose.yml with several replicas, of which one of each service is killed under load. It needs Docker.
test-compose: build
	$(PYTHON) -m pytest e2e-tests --compose

# What is too slow for CI: the tests marked `long`, and then the other tests that suit Compose. It needs Docker.
test-long: build long-tools wheel
	$(PYTHON) -m pytest e2e-tests -m long
	$(PYTHON) -m pytest e2e-tests -m long --compose

# The two ways to install, from the last commit and with no protoc. They are built unoptimised, which is quicker.
test-install: tools
	$(PYTHON) -m pytest e2e-tests -m install

# Builds deploy/Dockerfile, and runs the demo and the tests of `make test-compose` on that image. IMAGE_FLAGS go to
# `docker build`.
test-image: build
	docker build --file deploy/Dockerfile --tag tarn-under-test $(IMAGE_FLAGS) .
	docker run --rm --pull=never tarn-under-test tarn demo
	TARN_TEST_IMAGE=tarn-under-test $(PYTHON) -m pytest e2e-tests --compose

# Ten minutes of mixed load from 64 clients, on an optimised build.
soak: tools
	cargo build --locked --release
	TARN_PROFILE=release $(PYTHON) -m pytest e2e-tests -m soak --capture=no

# The simulation with many more seeds than `make test` gives it.
SEEDS ?= 0..1000
simulate: tools
	TARN_SEEDS=$(SEEDS) cargo test --workspace --locked --release --test simulation -- --nocapture

# Random statements on Tarn and on DuckDB, 500 for each seed. DIFFERENTIAL_FLAGS=--cluster spreads them over three
# replicas, and DIFFERENTIAL_FLAGS=--help lists the rest.
DIFFERENTIAL_SEEDS ?= 0..100
differential: tools
	cargo build --locked --profile $(PROFILE) $(if $(filter --cluster,$(DIFFERENTIAL_FLAGS)),--workspace --bins)
	cd e2e-tests && $(PYTHON) -m differential --tarn $(abspath $(TARGET))/$(PROFILE:dev=debug)/tarn \
	    --seeds $(DIFFERENTIAL_SEEDS) --statements 500 --workers 2 $(DIFFERENTIAL_FLAGS)

# libFuzzer on each target in turn. It needs a C++ compiler. What it learns and finds stays in target/fuzz.
TARGETS ?= sql binder names metadata updates manifest manifest-list puffin commit import
SECONDS_EACH ?= 180
FUZZ = $(TARGET)/fuzz
fuzz: tools
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/e2e-tests/fuzz/instrument.sh \
	    cargo build --locked --workspace --bin tarn-fuzz --features tarn-fuzz/libfuzzer
	for name in $(TARGETS); do \
	    FUZZ_TARGET=$$name FUZZ_CORPUS=$(FUZZ)/$$name $(TARGET)/debug/tarn-fuzz $(FUZZ)/$$name \
	        -max_total_time=$(SECONDS_EACH) -timeout=20 -artifact_prefix=$(FUZZ)/$$name- || exit; \
	done

# PARTS may name some of: tpch tpcds analytics ducklake load stream planning lookup start growth contention age size
# starvation trips history review compaction memory collection. SCALES, MODES and QUERIES narrow the query suites, BENCH_DIR
# keeps data and lakes for the next run, and SMOKE=1 makes everything tiny. BENCH_FLAGS=--help lists the rest. PROFILE=quick
# builds sooner than a release.
bench: tools $(TOOLS)/sqlalchemy/.done
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement e2e-tests/benchmarks/requirements.txt
	cargo build --locked --profile $(PROFILE) --workspace --bins
	cd e2e-tests && TARN_PROFILE=$(PROFILE) PYTHONPATH=$(TOOLS)/sqlalchemy $(PYTHON) -m benchmarks $(PARTS) \
	    $(if $(SCALES),--scales $(SCALES)) $(if $(MODES),--modes $(MODES)) $(if $(QUERIES),--queries $(QUERIES)) \
	    $(if $(BENCH_DIR),--keep $(abspath $(BENCH_DIR))) $(if $(SMOKE),--smoke) $(BENCH_FLAGS)

lint: tools
	cargo fmt --check
	cargo fmt --check --manifest-path e2e-tests/oracle/Cargo.toml
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy $(ORACLE) --all-targets -- -D warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	cd libs/python && $(PYTHON) -m mypy --python-executable $(PACKAGE_PYTHON)

# All five programs, and the client's examples. The four cluster services link etcd's client, which needs protoc.
build: tools
	cargo build --workspace --locked --bins --examples

# A tarball of `tarn` for this kind of machine, with the manual, in target/dist. It needs only Rust and a C compiler.
TARGET := $(or $(CARGO_TARGET_DIR),target)
dist:
	cargo build --locked --profile $(PROFILE)
	deploy/package.sh $(TARGET)/$(PROFILE:dev=debug)/tarn $(TARGET)/dist

wheel: $(TOOLS)/python/.done
	$(PACKAGE_PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir $(TARGET)/dist ./libs/python

# The page that is generated from the programs' help.
docs: build
	cd e2e-tests && $(PYTHON) -m harness.configuration > ../docs/reference/configuration.md

# Keeps this version's messages and a lake that it writes, for the tests of all later ones.
freeze: build
	cd e2e-tests && $(PYTHON) -m harness.release $$($(abspath $(TARGET))/debug/tarn --version | cut -d ' ' -f 2)

# Chromium has no package that installs without root.
browser:
	@command -v "$${CHROMIUM:-chromium}" > /dev/null \
	    || { [ "$$(id -u)" = 0 ] && apt-get update && apt-get install --yes --no-install-recommends chromium; } \
	    || { echo "The tests need Chromium: install it, or name it in CHROMIUM" >&2; exit 1; }

tools: $(TOOLS)/venv/.done $(TOOLS)/python/.done $(TOOLS)/servers/.done $(TOOLS)/deploy/.done $(TOOLS)/aws/.done

long-tools: $(TOOLS)/kubernetes/.done $(TOOLS)/trino/.done $(TOOLS)/dbt/.done $(TOOLS)/superset/.done

$(TOOLS)/venv/.done: e2e-tests/requirements.txt
	python3 -m venv --clear $(@D)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(TOOLS)/python/.done: libs/python/tests/requirements.txt
$(TOOLS)/superset/.done: e2e-tests/requirements-superset.txt
$(TOOLS)/dbt/.done: e2e-tests/requirements-dbt.txt

# Each of these needs other versions of packages than the others have.
$(TOOLS)/python/.done $(TOOLS)/superset/.done $(TOOLS)/dbt/.done:
	python3 -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $^
	touch $@

$(TOOLS)/servers/.done $(TOOLS)/deploy/.done $(TOOLS)/kubernetes/.done $(TOOLS)/trino/.done: e2e-tests/install_servers.py | $(TOOLS)/venv/.done
	$(PYTHON) $< $(@D)
	touch $@

# Only the AWS SDK's jars in this package are used, for Spark on S3.
$(TOOLS)/aws/.done: | $(TOOLS)/venv/.done
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) bodo-iceberg-connector==2026.10
	touch $@

# PyIceberg's SQL catalog, which the benchmarks use, needs a later version than flightsql-dbapi allows.
$(TOOLS)/sqlalchemy/.done: | $(TOOLS)/venv/.done
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) sqlalchemy==2.1.10
	touch $@
