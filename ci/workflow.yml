# Copy this to .github/workflows/, and put in the repository and the revision that you take flagcost from.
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
  flagcost:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - uses: OWNER/flagcost/ci@main
        with:
          fail-on-unclear: false
