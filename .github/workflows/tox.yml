name: tox

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    name: ${{ matrix.env }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { env: py310-torch2.4, python: "3.10" }
          - { env: py312-torch2.9, python: "3.12" }
          - { env: py311-torch2.14, python: "3.11" }
          - { env: py313-torch2.16, python: "3.13" }
          - { env: lowest, python: "3.10" }
          - { env: lint, python: "3.11" }
          - { env: types, python: "3.11" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e ${{ matrix.env }}
        env:
          PIP_NO_CACHE_DIR: "1"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.env }}
          path: results/
          if-no-files-found: ignore

  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/test
        env:
          PIP_NO_CACHE_DIR: "1"
