# The gate, split over three machines. Put in the repository and the revision that you take flagcost from.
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
  measure:
    runs-on: ubuntu-latest
    strategy:
      # A cancelled shard would leave the merge without a verdict.
      fail-fast: false
      matrix:
        shard: [1/3, 2/3, 3/3]
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - uses: OWNER/flagcost/ci@main
        with:
          shard: ${{ matrix.shard }}

  verdict:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/flagcost/ci@main
        with:
          merge: true
