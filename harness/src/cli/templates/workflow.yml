# Gates each pull request on the budgets in flagcost.toml.
name: flagcost

on:
  pull_request:
  merge_group:
  # A pull request cannot read another's cache, but all can read those of the default branch.
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  flagcost:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cargo/bin/cargo-flagcost
            ~/.cargo/.crates.toml
            ~/.cargo/.crates2.json
          key: flagcost-tool-${{ runner.os }}-${{ hashFiles('.github/workflows/flagcost.yml') }}
      - uses: actions/cache@v5
        with:
          path: CACHE
          key: flagcost-builds-${{ runner.os }}-${{ hashFiles('**/Cargo.lock', '**/flagcost.toml', '**/rust-toolchain*') }}
          restore-keys: flagcost-builds-${{ runner.os }}-
      - name: Install Valgrind
        run: command -v valgrind || (sudo apt-get update && sudo apt-get install -y valgrind)
      # Outside the checkout, the project's own toolchain file does not choose the compiler.
      - name: Install flagcost
        working-directory: ${{ runner.temp }}
        run: INSTALL
      # An unclear row passes, unless it has no interval at all. Remove the part after || to fail on any.
      - name: Check the budgets
        working-directory: DIRECTORY
        env:
          # A pull request is checked out as merged into its base, which is the first parent.
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
        run: |
          cargo flagcost check --base "$BASE" --out "$RUNNER_TEMP/flagcost" || {
            test $? -eq 3 && jq --exit-status 'all(.comparisons[].rows[]; .verdict == null or .difference_interval != null)' "$RUNNER_TEMP/flagcost/results.json"
          }
      - name: Publish the summary
        if: always()
        run: |
          cat "$RUNNER_TEMP/flagcost/summary.md" >> "$GITHUB_STEP_SUMMARY"
          cat "$RUNNER_TEMP/flagcost/annotations.txt"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: flagcost
          path: ${{ runner.temp }}/flagcost
