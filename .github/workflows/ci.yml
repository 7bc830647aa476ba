name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    # Forks reach this job, so it must never move to a self-hosted runner.
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - if: runner.os == 'Linux'
        run: .ci/run
      - if: runner.os != 'Linux'
        name: Run the tests that need no GPU
        shell: bash
        run: |
          python -m pip install --editable . pytest
          python -m pytest --confcutdir tests/portable tests/portable
