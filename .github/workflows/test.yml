# The tests on each system. `.ci/run` has the remaining checks, which need Linux.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: 0
  RUST_TEST_THREADS: 4

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            tests: --all-features
          - os: macos-latest
            tests: --all-features
          # The same tests as in scripts/windows.
          - os: windows-latest
            tests: --features cli,testkit --test cli --test stdio
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - name: Keep the line endings of the test files
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo +stable build --locked --all-features
      - run: cargo +stable test --locked --no-fail-fast ${{ matrix.tests }}
