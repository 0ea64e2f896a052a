name: flagcost
description: Gate a pull request on what its flags cost.

inputs:
  base:
    description: A revision to compare with too. By default, what the pull request or the merge group is based on, or where the default branch was before a push. Empty checks only the flags' budgets.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || (github.event_name == 'push' && github.ref_name == github.event.repository.default_branch && github.event.before) || '' }}
  fail-on-unclear:
    description: Whether a row that could not be decided fails the job. One that has no interval at all always does.
    default: "false"
  arguments:
    description: More arguments for `check`, separated by spaces or lines.
    default: ""
  shard:
    description: I/N, to do one part of the work. A later job with `merge` gives the verdict.
    default: ""
  merge:
    description: Whether to join the shards of this workflow run instead of measuring.
    default: "false"
  name:
    description: Names the artifact and the comment, so that a workflow can have several gates.
    default: flagcost
  working-directory:
    description: The folder that holds flagcost.toml.
    default: "."
  token:
    description: The token for the comment. Empty posts none.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 within, 1 over, 2 error, 3 unclear.
    value: ${{ steps.gate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Find flagcost's version
      id: tool
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/.."
        echo "digest=$(find Cargo.* harness reports -type f | sort | tr '\n' '\0' | xargs -0 cat | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/flagcost-tool/bin" >>"$GITHUB_PATH"
    - id: cached-tool
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/flagcost-tool
        key: flagcost-tool-${{ runner.os }}-${{ runner.arch }}-${{ steps.tool.outputs.digest }}
    - if: inputs.merge != 'true'
      id: cached-builds
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.working-directory != '.' && format('{0}/', inputs.working-directory) || '' }}target/flagcost/cache
        key: flagcost-builds-${{ inputs.name }}-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('**/Cargo.lock', '**/flagcost.toml', '**/rust-toolchain*') }}
        restore-keys: flagcost-builds-${{ inputs.name }}-${{ runner.os }}-${{ runner.arch }}-
    # The project's toolchain and compiler flags are for its own code, and do not decide whether flagcost builds.
    - name: Install flagcost
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        command -v cargo-flagcost && exit
        unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_BUILD_TARGET
        rustup run --install stable cargo install --locked --root "$RUNNER_TEMP/flagcost-tool" --path "$GITHUB_ACTION_PATH/../harness"
    - if: steps.cached-tool.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/flagcost-tool
        key: ${{ steps.cached-tool.outputs.cache-primary-key }}
    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ inputs.name }}.shard-*
        path: ${{ runner.temp }}/${{ inputs.name }}-shards
    - name: Run the gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OUT: ${{ runner.temp }}/${{ inputs.name }}
        BASE: ${{ inputs.base }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
        SHARD: ${{ inputs.shard }}
        MERGE: ${{ inputs.merge == 'true' && format('{0}/{1}-shards', runner.temp, inputs.name) || '' }}
        ARGUMENTS: ${{ inputs.arguments }}
        FAIL_ON_UNCLEAR: ${{ inputs.fail-on-unclear }}
        NAME: ${{ inputs.name }}
        TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"
    # Left to itself, a cache is saved only if the job passes.
    - if: always() && inputs.merge != 'true' && steps.gate.outputs.exit-code != '' && steps.gate.outputs.exit-code != '2' && steps.cached-builds.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.working-directory != '.' && format('{0}/', inputs.working-directory) || '' }}target/flagcost/cache
        key: ${{ steps.cached-builds.outputs.cache-primary-key }}
    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.gate.outputs.artifact || inputs.name }}
        path: ${{ runner.temp }}/${{ inputs.name }}
        overwrite: true
