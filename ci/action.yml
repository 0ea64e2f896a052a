name: flagcost
description: Gate a pull request on what its flags cost.

inputs:
  base:
    description: A revision to compare with too. Empty checks only the flags' budgets.
    default: ${{ github.event.pull_request.base.sha }}
  fail-on-unclear:
    description: Whether a row that could not be decided fails the job.
    default: "false"
  arguments:
    description: More arguments for `check`, separated by spaces.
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
    - name: Install flagcost
      shell: bash
      run: command -v cargo-flagcost || cargo install --locked --path "$GITHUB_ACTION_PATH/../harness"
    - if: inputs.merge == 'true'
      uses: actions/download-artifact@v4
      with:
        pattern: ${{ inputs.name }}-shard-*
        path: ${{ runner.temp }}/${{ inputs.name }}-shards
    - name: Run the gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OUT: ${{ runner.temp }}/${{ inputs.name }}
        BASE: ${{ inputs.base }}
        SHARD: ${{ inputs.shard }}
        MERGE: ${{ inputs.merge == 'true' && format('{0}/{1}-shards', runner.temp, inputs.name) || '' }}
        ARGUMENTS: ${{ inputs.arguments }}
        FAIL_ON_UNCLEAR: ${{ inputs.fail-on-unclear }}
        NAME: ${{ inputs.name }}
        TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: bash "$GITHUB_ACTION_PATH/gate.sh"
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.shard && format('{0}-shard-{1}', inputs.name, strategy.job-index) || inputs.name }}
        path: ${{ runner.temp }}/${{ inputs.name }}
        overwrite: true
