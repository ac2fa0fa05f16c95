# This workflow has never run: the project has so far been tested only by .ci/run, on Debian.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Allow the sandbox
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install as the README says, from wheels alone
        run: |
          python -m pip install --only-binary :all: '.[local,docs]'
          depute doctor
      - name: Install the test tools
        run: python -m pip install --editable '.[dev]'
      - name: Lint
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports && mkdocs build
      - name: Test
        # Without CI, a test skips if it needs a part that this system lacks, and says why.
        run: env -u CI python -m pytest -n auto
