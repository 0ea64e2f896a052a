# Gates each pull request on the budgets in flagcost.toml.
name: flagcost

on: pull_request

permissions:
  contents: read

jobs:
  flagcost:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: DIRECTORY
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: cargo install --locked cargo-flagcost --version VERSION
      - name: Check the budgets
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        # Exit code 3 is "unclear". Remove the part after || to fail on it too.
        run: cargo flagcost check --base "$BASE" --out "$RUNNER_TEMP/flagcost" || test $? -eq 3
      - if: always()
        run: cat "$RUNNER_TEMP/flagcost/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: flagcost
          path: ${{ runner.temp }}/flagcost
