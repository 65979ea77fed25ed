# Every target does its own set-up, outside the checkout, from Python, Rust and a C compiler.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shardline-dev
PYTHON ?= python3
VENV ?= $(CACHE)/venv
CARGO_TARGET_DIR ?= $(CACHE)/target
TARGET = jpeg
SECONDS = 600
SANITIZER = address

BIN := $(abspath $(VENV))/bin
export CARGO_TARGET_DIR
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(BIN):$(PATH)
export UV_SYSTEM_CERTS := 1
# maturin refuses to choose between a conda environment and a venv.
unexport CONDA_PREFIX

# libjpeg-turbo's SIMD code is assembly on x86-64 and C intrinsics on Arm.
SIMD := $(or $(shell command -v nasm),$(filter aarch64 arm64,$(shell uname -m)))
GET_NASM := Install nasm (apt-get install nasm, dnf install nasm or brew install nasm)

install = "$(BIN)/uv" pip install --quiet --python "$(BIN)/python" $(addprefix --group ,$(1))

.PHONY: help build demo test lint fuzz bench bench-requirements claim-target-dir

help:
	@echo "make demo [SHARDS=...]  load photos, print images per second, save demo.png"
	@echo "make test               run the Rust and Python tests"
	@echo "make lint               check formatting, lints, types and stubs"
	@echo "make fuzz TARGET=jpeg   fuzz a parser against its oracle for SECONDS=$(SECONDS)"
	@echo "make bench PHOTOS=DIR   compare with other loaders, write docs/benchmarks.md"
	@echo "make build              install a release build into $(VENV)"

$(BIN)/uv:
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check uv

# Cargo judges freshness by relative path and modification time, so in a shared target folder it
# would take another checkout's newer build for this one's. Third-party crates are safe to keep.
claim-target-dir:
	@set -e; owner="$(CARGO_TARGET_DIR)/checkout"; \
	if [ "$$(cat "$$owner" 2>/dev/null)" != "$(CURDIR)" ]; then \
		members=$$(cargo tree --workspace --depth 0 --prefix none); \
		packages=$$(echo "$$members" | awk 'NF { print "--package", $$1 }'); \
		if [ -d "$(CARGO_TARGET_DIR)" ]; then \
			cargo clean --quiet $$packages; \
			cargo clean --quiet --release $$packages; \
		fi; \
		mkdir -p "$(CARGO_TARGET_DIR)"; \
		echo "$(CURDIR)" > "$$owner"; \
	fi

build: $(BIN)/uv claim-target-dir
	$(call install,build)
	"$(BIN)/maturin" develop --release --uv $(if $(SIMD),--features require-simd)
	$(if $(SIMD),,@echo "Built without nasm, so progressive JPEGs decode slowly. $(GET_NASM) and run make again.")

demo: build
	$(call install,demo)
	"$(BIN)/python" examples/demo.py $(if $(SHARDS),"$$SHARDS")

test: build
	$(call install,test)
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --no-deps \
		--target "$(VENV)/webdataset-0.2.86" webdataset==0.2.86
	cargo test --workspace --exclude shardline-bindings
	"$(BIN)/python" -m pytest $(PYTEST_ARGS)

# The test group brings the types that mypy checks the examples and scripts against.
lint: build
	$(call install,lint test)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	"$(BIN)/mypy"
	"$(BIN)/python" -m mypy.stubtest shardline._native

# RUSTC_BOOTSTRAP lets stable Rust use a sanitizer. Where it has none, pass SANITIZER=none.
# The corpus grows from run to run, and an input that fails is saved beside it.
fuzz: FUZZ := $(CACHE)/fuzz
fuzz: $(BIN)/uv
	$(call install,build demo)
	cargo fuzz --version || cargo install --locked --root "$(VENV)" cargo-fuzz
	"$(BIN)/python" rust/fuzz/seeds/$(TARGET).py "$(FUZZ)/corpus/$(TARGET)"
	RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR="$(FUZZ)/target" cargo fuzz run --fuzz-dir rust/fuzz \
		--sanitizer $(SANITIZER) --debug-assertions $(TARGET) "$(FUZZ)/corpus/$(TARGET)" -- \
		-max_total_time=$(SECONDS) -max_len=8192 -timeout=20 -artifact_prefix="$(FUZZ)/$(TARGET)-"

bench-requirements:
	$(if $(PHOTOS),,$(error Name a folder of JPEG photos: make bench PHOTOS=DIR))
	$(if $(SIMD),,$(error Benchmarks need a SIMD build. $(GET_NASM)))

bench: bench-requirements build
	$(call install,bench)
	"$(BIN)/python" -m benches --photos "$(PHOTOS)" --output docs/benchmarks.md $(BENCH_ARGS)
