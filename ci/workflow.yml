# Copy this to .github/workflows/, and put in the repository and the revision that you take flagcost from.
name: flagcost

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  flagcost:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - uses: OWNER/flagcost/ci@main
        with:
          fail-on-unclear: false
