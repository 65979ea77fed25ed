# Every target does its own set-up, outside the checkout, from Python, Rust and a C compiler.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shardline-dev
PYTHON ?= python3
VENV ?= $(CACHE)/venv
CARGO_TARGET_DIR ?= $(CACHE)/target
PYTHONS = $(PYTHON)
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
# The tests start hundreds of Pythons, which would otherwise compile each import anew.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX ?= $(CACHE)/pyc
export RUFF_CACHE_DIR ?= $(CACHE)/ruff
export MYPY_CACHE_DIR ?= $(CACHE)/mypy
export HYPOTHESIS_STORAGE_DIRECTORY ?= $(CACHE)/hypothesis

# libjpeg-turbo's SIMD code is assembly on x86-64 and C intrinsics on Arm.
SIMD := $(or $(shell command -v nasm),$(filter aarch64 arm64,$(shell uname -m)))
GET_NASM := Install nasm (apt-get install nasm, dnf install nasm or brew install nasm)

install = "$(BIN)/uv" pip install --quiet --python "$(BIN)/python" $(addprefix --group ,$(1))

# On Linux, a portable wheel is linked by zig against an old glibc, as clusters have.
IS_LINUX := $(filter Linux,$(shell uname -s))
# zig would bring its own unwinder, which crashes when Python ends a daemon thread through libgcc's.
ZIG = $(if $(and $(PORTABLE),$(IS_LINUX)),--zig --compatibility manylinux_2_17 \
	-- -C link-arg=$(shell $(CC) -print-file-name=libgcc_s.so.1))
BUILD_GROUP = $(if $(PORTABLE),portable,build)

wheel = "$(BIN)/python" scripts/licences.py && \
	"$(BIN)/maturin" build --release --locked $(if $(SIMD),--features require-simd) --out $(1) $(ZIG)

# The tests of one file share fixtures that are costly to make.
tests = cargo test --workspace --exclude shardline-bindings && \
	"$(BIN)/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		-o cache_dir="$(CACHE)/pytest" $(1) $(PYTEST_ARGS)

.PHONY: help build develop dist check-installs check-commands demo test test-all lint api docs fuzz bench
.PHONY: claim-target-dir needs-simd needs-photos

help:
	@echo "make demo [SHARDS=...]  load photos, print images per second, save demo.png"
	@echo "make test               run the tests that need no framework or server, on a quick build"
	@echo "make test-all           run all the tests, on the tuned wheel"
	@echo "make lint               check formatting, lints, types and stubs"
	@echo "make fuzz TARGET=jpeg   fuzz a parser against its oracle for SECONDS=$(SECONDS)"
	@echo "make bench PHOTOS=DIR   compare with other loaders, write docs/benchmarks.md"
	@echo "make api                write docs/api.md from the docstrings"
	@echo "make docs               build the manual as a site with search, and check its links"
	@echo "make build              build a wheel, and install it into $(VENV)"
	@echo "make develop            install the checkout there instead, with the quick build"
	@echo "make dist               build the sdist and the wheel into dist/, and check them"
	@echo "make check-installs     try each way of installing, on PYTHONS='python3.11 python3.15'"
	@echo "make check-commands     follow the README and CONTRIBUTING.md in a clean clone, with PHOTOS=DIR"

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
			cargo clean --quiet --release --target "$$(rustc --print host-tuple)" $$packages; \
		fi; \
		mkdir -p "$(CARGO_TARGET_DIR)"; \
		echo "$(CURDIR)" > "$$owner"; \
	fi

build: $(BIN)/uv claim-target-dir
	$(call install,$(BUILD_GROUP))
	rm -rf "$(VENV)/wheel"
	$(call wheel,"$(VENV)/wheel")
	$(call install) --reinstall-package shardline "$(VENV)"/wheel/*.whl
	$(if $(SIMD),,@echo "Built without nasm, so unusual JPEGs decode slowly. $(GET_NASM) and run make again.")

develop: $(BIN)/uv claim-target-dir
	$(call install,build)
	"$(BIN)/maturin" develop --uv $(if $(SIMD),--features require-simd)

# The sdist has no third-party code, and so none of those licences.
dist: PORTABLE = 1
dist: needs-simd $(BIN)/uv claim-target-dir
	$(call install,$(BUILD_GROUP))
	rm -f dist/shardline-* LICENSE-THIRD-PARTY
	"$(BIN)/maturin" sdist --out dist
	$(call wheel,dist)
	"$(BIN)/python" scripts/check_dist.py

# Source builds get a new target folder, in which nothing stale can pass for theirs.
check-installs: dist
	rm -rf "$(CACHE)/installs"
	CARGO_TARGET_DIR="$(CACHE)/installs/target" "$(BIN)/python" scripts/check_installs.py $(PYTHONS)

check-commands: needs-photos needs-simd
	$(PYTHON) scripts/check_commands.py "$(PHOTOS)"

demo: build
	$(call install,demo)
	"$(BIN)/python" examples/demo.py $(if $(SHARDS),"$$SHARDS")

test: develop
	$(call install,quick-test)
	$(call tests,--quick)

test-all: build
	$(call install,test)
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --no-deps \
		--target "$(VENV)/webdataset-0.2.86" webdataset==0.2.86
	$(call tests)

# The test group brings the types that mypy checks the examples and scripts against.
lint: build
	$(call install,lint test docs)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	"$(BIN)/mypy"
	cd "$(VENV)" && "$(BIN)/python" -m mypy.stubtest shardline._native

api: build
	$(call install,test)
	"$(BIN)/python" scripts/api_reference.py > docs/api.md

docs: $(BIN)/uv
	$(call install,docs)
	"$(BIN)/mkdocs" build --site-dir "$(CACHE)/site"
	@echo 'To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory "$(CACHE)/site"'

# RUSTC_BOOTSTRAP lets stable Rust use a sanitizer. Where it has none, pass SANITIZER=none.
# The corpus grows from run to run, and an input that fails is saved beside it.
fuzz: FUZZ := $(CACHE)/fuzz
fuzz: $(BIN)/uv
	$(call install,build quick-test)
	cargo fuzz --version || cargo install --locked --root "$(VENV)" cargo-fuzz
	"$(BIN)/python" rust/fuzz/seeds/$(TARGET).py "$(FUZZ)/corpus/$(TARGET)"
	RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR="$(FUZZ)/target" cargo fuzz run --fuzz-dir rust/fuzz \
		--sanitizer $(SANITIZER) --debug-assertions $(TARGET) "$(FUZZ)/corpus/$(TARGET)" -- \
		-max_total_time=$(SECONDS) -max_len=8192 -timeout=20 -artifact_prefix="$(FUZZ)/$(TARGET)-"

needs-simd:
	$(if $(SIMD),,$(error This needs a SIMD build. $(GET_NASM)))

needs-photos:
	$(if $(PHOTOS),,$(error Name a folder of JPEG photos: make bench PHOTOS=DIR))

bench: needs-photos needs-simd build
	$(call install,bench)
	"$(BIN)/python" -m benches --photos "$(PHOTOS)" $(or $(BENCH_ARGS),--page docs/benchmarks.md)
