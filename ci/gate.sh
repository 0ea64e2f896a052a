#!/usr/bin/env bash
# The GitHub Action's work: run the gate, publish its summary, and exit with its verdict.
#
#   OUT              the folder for the results (required)
#   BASE             a revision for `check --base`
#   SHARD            I/N, to do one part; only an error then fails, and nothing is published
#   MERGE            a folder that holds the shards' folders, to merge instead of measuring
#   ARGUMENTS        more arguments, separated by spaces
#   FAIL_ON_UNCLEAR  "true" to fail on exit code 3
#   TOKEN, PULL_REQUEST, NAME   for the comment; without a token there is none
set -uo pipefail

readonly flagcost=${FLAGCOST:-cargo-flagcost}
readonly marker="<!-- flagcost: ${NAME:-flagcost} -->"
readonly summary="${OUT:?set OUT to the folder for the results}/summary.md"

run_gate() {
  local -a arguments=() more=()
  read -ra more <<<"${ARGUMENTS:-}"
  if [[ -n ${MERGE:-} ]]; then
    arguments=(merge "$MERGE"/*/)
  else
    arguments=(check ${BASE:+"--base=$BASE"} ${SHARD:+"--shard=$SHARD"} ${more[@]+"${more[@]}"})
  fi
  "$flagcost" "${arguments[@]}" --out "$OUT"
}

api() {
  local -r method=$1 path=$2
  shift 2
  # The token goes in through a file, so that it is not in the list of processes.
  curl --silent --show-error --fail --max-time 30 --request "$method" \
    --header @<(printf 'Authorization: Bearer %s\n' "$token") --header 'Accept: application/vnd.github+json' \
    "$@" "${GITHUB_API_URL:?}/repos/${GITHUB_REPOSITORY:?}/$path"
}

# Prints the id of the comment that an earlier run left. A person who quotes it is not overwritten.
earlier_comment() {
  local -i page
  local comments id
  for page in {1..30}; do
    comments=$(api GET "issues/$PULL_REQUEST/comments?per_page=100&page=$page") || return
    id=$(jq --arg marker "$marker" 'map(select(.user.type == "Bot" and (.body | startswith($marker))))[0].id // empty' <<<"$comments")
    if [[ -n $id || $(jq length <<<"$comments") -lt 100 ]]; then
      echo "$id"
      return
    fi
  done
}

comment() {
  local id
  local -a place=(POST "issues/$PULL_REQUEST/comments")
  id=$(earlier_comment) || return
  [[ -z $id ]] || place=(PATCH "issues/comments/$id")
  { echo "$marker" && cat "$summary"; } | jq --raw-input --slurp '{body: .}' | api "${place[@]}" --data-binary @- >/dev/null
}

# The code under test must not see the token.
readonly token=${TOKEN:-}
unset TOKEN

mkdir -p "$OUT" && rm -f "$summary"
run_gate
readonly code=$?
[[ -f $summary ]] || echo "## ⛔ flagcost could not run. The job's log says why." >"$summary"
[[ -z ${GITHUB_OUTPUT:-} ]] || echo "exit-code=$code" >>"$GITHUB_OUTPUT"

if [[ -n ${SHARD:-} ]]; then
  [[ $code == 1 || $code == 3 ]] && exit 0
  exit "$code"
fi
[[ -z ${GITHUB_STEP_SUMMARY:-} ]] || cat "$summary" >>"$GITHUB_STEP_SUMMARY"
if [[ -n $token && -n ${PULL_REQUEST:-} ]]; then
  comment || echo "::notice::flagcost could not comment, as on a fork's pull request. The job summary has the result."
fi
[[ $code == 3 && ${FAIL_ON_UNCLEAR:-false} != true ]] && exit 0
exit "$code"
