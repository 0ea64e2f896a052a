name: flagcost

on:
  pull_request:
  merge_group:
  # A pull request cannot read another's cache, but all can read those of the default branch.
  push:
    branches: [main, master]

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - uses: ./ci
        with:
          arguments: --config cases/exact.toml
          fail-on-unclear: true
