name: checks

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: rust:bookworm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  arm:
    runs-on: ubuntu-24.04-arm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: cargo test --locked --workspace

  # The command's own tests need Linux. These systems run the rest, and one comparison whose answer is known.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: cargo test --locked --package cargo-flagcost --bins --package "flagcost-*" --lib
      - run: cargo xtask compare --package known --feature plus-20 --bench probed --bin spin && exit 1 || test $? -eq 1
