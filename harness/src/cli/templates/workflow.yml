# Gates each pull request on the budgets in flagcost.toml.
name: flagcost

on: pull_request

permissions:
  contents: read

jobs:
  flagcost:
    runs-on: ubuntu-latest
    steps:
      # This is the pull request merged into its base, which is the first parent.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/cargo-flagcost
            ~/.cargo/.crates.toml
            ~/.cargo/.crates2.json
          key: flagcost-tool-${{ runner.os }}-${{ hashFiles('.github/workflows/flagcost.yml') }}
      - uses: actions/cache@v4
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
        run: |
          cargo flagcost check --base HEAD^1 --out "$RUNNER_TEMP/flagcost" || {
            test $? -eq 3 && jq --exit-status 'all(.comparisons[].rows[]; .verdict == null or .difference_interval != null)' "$RUNNER_TEMP/flagcost/results.json"
          }
      - name: Publish the summary
        if: always()
        run: cat "$RUNNER_TEMP/flagcost/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: flagcost
          path: ${{ runner.temp }}/flagcost
