# Each target sets up all that it needs in .venv, given Python 3.11+, Rust and make.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python
export PATH := $(BIN):$(PATH)

BENCHES ?= ett rules command mining signals templates report daemon alarms
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)
RUST_VERSION := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
# Between them, these reach every dependency.
LOWEST_TESTS := tests/cli tests/data tests/pictures tests/test_tables.py tests/test_inputs.py \
	tests/daemon/web/test_http.py tests/daemon/sinks/test_sinks.py tests/daemon/alarms/test_people.py

.PHONY: demo test test-spark test-wheel test-lowest test-arm test-systemd lint bench soak wheel mosquitto

demo: .venv/built
	$(BIN)/ettflow demo --seconds 20

test: .venv/built .venv/sparkplug mosquitto
	cargo test --workspace --exclude ettflow-bindings --profile checked
	$(BIN)/pytest -rs

test-spark: .venv/built .venv/group-test .venv/extra-spark
	$(BIN)/pytest -rs tests/spark

# The wheel in an environment of its own: first as on a small gateway, and then with all that it asks for.
test-wheel: wheel mosquitto
	$(PYTHON) -m venv --clear target/wheel-venv
	$(BIN)/pip --python target/wheel-venv install -q -r daemon/requirements.txt --group rigs
	$(BIN)/pip --python target/wheel-venv install -q --no-deps dist/*.whl
	target/wheel-venv/bin/pytest -rs tests/gateway
	target/wheel-venv/bin/ettflow demo --seconds 8 | grep press-
	$(BIN)/pip --python target/wheel-venv install -q dist/*.whl
	target/wheel-venv/bin/pytest tests/stored

# The wheel with each direct dependency at its lower bound. Without the system's zones, Python reads tzdata's.
test-lowest: wheel .venv/group-lowest mosquitto
	$(BIN)/uv venv -q --clear --python $(BIN)/python target/lowest-venv
	$(BIN)/uv pip compile -q --resolution lowest-direct --only-binary :all: pyproject.toml >target/lowest.txt
	$(BIN)/uv pip install -q --python target/lowest-venv --constraints target/lowest.txt dist/*.whl --group test
	PYTHONTZPATH= target/lowest-venv/bin/pytest -rs $(LOWEST_TESTS)

# These two need Debian's tools, which docs/gateways.md lists.
test-arm: .venv/ready target/arm/rust-$(RUST_VERSION) mosquitto
	rm -rf target/arm/dist
	PATH="$(CURDIR)/target/arm/rust-$(RUST_VERSION)/bin:$$PATH" CARGO_TARGET_DIR=target/arm/cargo \
		CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
		$(BIN)/maturin build --release --locked --target aarch64-unknown-linux-gnu --out target/arm/dist
	tests/gateway/qemu.sh target/arm/dist/*.whl

test-systemd: wheel
	tests/gateway/nspawn.sh dist/*.whl

lint: .venv/built .venv/group-lint .venv/extra-spark
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml ettflow._core

bench: .venv/built .venv/group-bench mosquitto
	for bench in $(BENCHES); do $(BIN)/python benches/$$bench.py || exit; done

soak: .venv/built mosquitto
	$(BIN)/python benches/soak.py

wheel: .venv/ready
	rm -rf dist
	$(BIN)/maturin build --release --out dist

# The daemon's tests need a real broker. Without one they are skipped, and pytest lists them.
mosquitto:
	@PATH="$$PATH:/usr/sbin" command -v mosquitto >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq mosquitto; } \
		|| { command -v brew >/dev/null && brew install mosquitto; } \
		|| echo "Mosquitto is not installed, so the MQTT tests will be skipped."

target/arm/rust-%:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge rust=$* rust-std-aarch64-unknown-linux-gnu

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1" "maturin>=1.17,<2"
	touch $@

.venv/built: .venv/ready pyproject.toml $(RUST_SOURCES)
	$(BIN)/maturin develop --release --quiet
	touch $@

.venv/group-%: .venv/ready pyproject.toml
	$(BIN)/pip install -q --group $*
	touch $@

# An encoder to test against. It asks for an older paho than ours, and encodes without any.
.venv/sparkplug: .venv/group-test
	$(BIN)/pip install -q --no-deps pysparkplug
	touch $@

.venv/extra-%: .venv/built
	$(BIN)/maturin develop --release --quiet --extras $*
	touch $@
