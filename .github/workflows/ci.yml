name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install the programs that the tests drive (Linux)
        if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -y -qq redis-server tmux zsh && sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the programs that the tests drive (macOS)
        if: runner.os == 'macOS'
        run: brew install redis tmux
      - run: make lint test
      - name: Test again with file events as on macOS
        if: runner.os == 'Linux' && matrix.python == '3.11'
        run: make test ARGS=--recursive-watch

  windows:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    runs-on: windows-latest
    timeout-minutes: 40
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # No virtual environment: its python.exe only launches the real one, which then has another pid.
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest -q
