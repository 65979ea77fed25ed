# Builds and tests the wheels and the sdist. A tag such as v0.1.0 publishes them.
name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  suite:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Pin Rust, so that a new lint cannot hold up a release
        run: rustup toolchain install 1.95.0 && rustup default 1.95.0
      - name: Make room for the frameworks
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Allow the network namespace that confines Ray
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: matrix.runner == 'ubuntu-24.04'
        run: sudo apt-get update && sudo apt-get install -y nasm
      - if: matrix.runner == 'macos-15-intel'
        run: brew install nasm
      - if: runner.os == 'Windows'
        run: choco install nasm --yes && echo 'C:\Program Files\NASM' >> "$GITHUB_PATH"
      - name: Test the SIMD kernels against the plain ones
        run: cargo test --locked --workspace --exclude shardline-bindings
        env:
          CARGO_TARGET_DIR: ${{ runner.temp }}/target
      - if: matrix.runner == 'ubuntu-24.04'
        run: pipx run maturin sdist --out dist
      - run: python scripts/licences.py
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --features require-simd --out dist
          manylinux: "2_28"
          before-script-linux: |
            if [ "$(uname -m)" = x86_64 ]; then dnf install -y --enablerepo=powertools nasm; fi
      - run: python -m pip install pyelftools auditwheel
      - uses: actions/setup-python@v6
        id: free-threaded
        with:
          python-version: "3.14t"
          update-environment: false
      # The stable ABI does not cover free-threaded Python, so that gets a wheel of its own.
      - uses: PyO3/maturin-action@v1
        with:
          args: >-
            --release --locked --features require-simd --out dist --interpreter
            ${{ runner.os == 'Linux' && 'python3.14t' || steps.free-threaded.outputs.python-path }}
          manylinux: "2_28"
          before-script-linux: |
            if [ "$(uname -m)" = x86_64 ]; then dnf install -y --enablerepo=powertools nasm; fi
      - run: python scripts/check_dist.py
      - name: Run the main job without the GIL
        env:
          PYTHON: ${{ steps.free-threaded.outputs.python-path }}
        run: |
          "$PYTHON" -m pip install dist/*-cp314t-*.whl pillow
          "$PYTHON" scripts/main_job.py
      - name: Run the main job with the oldest Python and NumPy
        run: |
          python -m pip install dist/*-abi3-*.whl pillow numpy==1.24.0
          python scripts/main_job.py
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - name: Run the main job with the newest Python and NumPy
        run: |
          python -m pip install dist/*-abi3-*.whl pillow
          python scripts/main_job.py
      - uses: actions/upload-artifact@v5
        with:
          name: dist-${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [suite, build]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist/
      - name: Check that the tag names the version that was built
        run: test -f "dist/shardline-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1
