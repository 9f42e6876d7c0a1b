# Each target sets up all that it needs in .venv, given Python 3.11+, Rust and make.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python
export PATH := $(BIN):$(PATH)

BENCHES ?= ett rules mining signals templates report daemon alarms
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: demo test test-spark test-wheel lint bench soak wheel mosquitto

demo: .venv/built
	$(BIN)/ettflow demo --seconds 20

test: .venv/built .venv/sparkplug mosquitto
	cargo test --workspace --exclude ettflow-bindings --profile checked
	$(BIN)/pytest -rs

test-spark: .venv/built .venv/group-test .venv/extra-spark
	$(BIN)/pytest -rs tests/spark

# The wheel alone, in an environment of its own, must hold the daemon with its page and its unit.
test-wheel: wheel
	$(PYTHON) -m venv --clear target/wheel-venv
	target/wheel-venv/bin/pip install -q dist/*.whl
	target/wheel-venv/bin/ettflow unit | grep -q Type=notify
	target/wheel-venv/bin/ettflow demo --seconds 8 | grep press-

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
