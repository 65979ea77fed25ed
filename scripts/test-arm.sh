#!/bin/sh
# Tests and lints the NEON kernels on a Linux machine of another kind, under qemu-user.
#
# Uses the cargo, rustc and clippy on PATH. Cargo's own variables apply, such as CARGO_TARGET_DIR,
# CARGO_BUILD_JOBS and CARGO_PROFILE_TEST_OPT_LEVEL.
set -eu
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shardline-dev
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$cache/arm/target}"

missing() {
    printf '%s\n' "$@" >&2
    exit 1
}

for program in qemu-aarch64 aarch64-linux-gnu-gcc cmake; do
    command -v "$program" >/dev/null || missing "$program is missing. On Debian or Ubuntu:" \
        "  apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross cmake"
done
[ -d "$(rustc --print target-libdir --target $target)" ] ||
    missing "The rustc on PATH has no standard library for $target. Either run" \
        "  rustup target add $target" \
        "or install a toolchain from conda-forge, and put DIR/bin first on PATH:" \
        "  micromamba create -p DIR -c conda-forge rust 'rust-std-$target>=1.89'"
cargo clippy --version >/dev/null 2>&1 || missing "Clippy is missing: rustup component add clippy"

# qemu finds the dynamic loader and libc under the folder that the cross compiler links from.
sysroot=$(dirname "$(aarch64-linux-gnu-gcc -print-file-name=libc.so.6)")/..
export QEMU_LD_PREFIX="${QEMU_LD_PREFIX:-$sysroot}"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64

set -- --target $target --package shardline-jpeg --package shardline-core --package shardline-hdf5
cargo test "$@" --lib kernels::
# The same profile, so that the C libraries are built once.
cargo clippy "$@" --profile test --all-targets -- -D warnings
