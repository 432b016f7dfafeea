# Builds the wheels and the npm packages, and keeps them as the artifact `packages`. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A static program, so one wheel serves both glibc and musl.
          - os: ubuntu-latest
            target: x86_64-unknown-linux-musl
            flags: --zig --compatibility manylinux2014 musllinux_1_1
          - os: ubuntu-24.04-arm
            target: aarch64-unknown-linux-musl
            flags: --zig --compatibility manylinux2014 musllinux_1_1
          - os: macos-latest
            target: aarch64-apple-darwin
          - os: macos-15-intel
            target: x86_64-apple-darwin
          - os: windows-latest
            target: x86_64-pc-windows-msvc
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: stable
      # Windows does not come with the Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile minimal --no-self-update --target ${{ matrix.target }}
      - run: pip install --requirement packaging/requirements.txt
      - run: python packaging/licenses.py
      - run: maturin build --release --target ${{ matrix.target }} --out dist ${{ matrix.flags }}
      - name: Install the wheel, and run the command
        run: |
          pip install dist/*.whl
          mcp-tether --version
          mcp-tether status
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  npm:
    needs: wheel
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - run: python3 packaging/npm/pack.py dist
      - name: Install the Linux package, and run the command
        run: |
          npm install --global --prefix "$RUNNER_TEMP" ./dist/mcp-tether-linux-x64-*.tgz
          "$RUNNER_TEMP/bin/mcp-tether" status
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist
          if-no-files-found: error
