#!/usr/bin/env bash
# The GitHub Action's work: run the gate, publish its summary, and exit with its verdict.
#
#   OUT              the folder for the results (required)
#   BASE             a revision for `check --base`
#   PULL_REQUEST_BASE, PULL_REQUEST_HEAD   the pull request's two commits, as its event gives them
#   SHARD            I/N, to do one part; only an error then fails, and nothing is published
#   MERGE            a folder that holds the shards' folders, to merge instead of measuring
#   ARGUMENTS        more arguments, separated by spaces or lines
#   FAIL_ON_UNCLEAR  "true" to fail on exit code 3; a gated row without an interval always fails
#   TOKEN, PULL_REQUEST, NAME   for the comment; without a token there is none
set -uo pipefail

readonly flagcost=${FLAGCOST:-cargo-flagcost}
readonly marker="<!-- flagcost: ${NAME:-flagcost} -->"
readonly summary="${OUT:?set OUT to the folder for the results}/summary.md"
readonly annotations="$OUT/annotations.txt"

# The event's base can be older or newer than the one that the checkout holds, and other people's commits lie between.
base() {
  local -a parents=()
  # The push that creates a branch has only zeros for what was there before.
  [[ ${BASE:-} =~ ^0{40,}$ ]] && return
  if [[ -z ${BASE:-} || $BASE != "${PULL_REQUEST_BASE:-}" ]]; then
    echo "${BASE:-}"
    return
  fi
  # The commit itself names its parents even in a shallow clone.
  read -rd '' -a parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
  if [[ ${#parents[@]} == 2 && ${parents[1]} == "${PULL_REQUEST_HEAD:-}" ]]; then
    echo "${parents[0]}"
  else
    git merge-base HEAD "$BASE" 2>/dev/null || echo "$BASE"
  fi
}

run_gate() {
  local -r revision=$(base)
  local -a arguments=() more=()
  read -rd '' -a more <<<"${ARGUMENTS:-}"
  if [[ -n ${MERGE:-} && -f $MERGE/results.json ]]; then
    # An only shard is downloaded without a folder of its own.
    arguments=(merge "$MERGE")
  elif [[ -n ${MERGE:-} ]]; then
    arguments=(merge "$MERGE"/*/)
  else
    arguments=(check ${revision:+"--base=$revision"} ${SHARD:+"--shard=$SHARD"} ${more[@]+"${more[@]}"})
  fi
  "$flagcost" "${arguments[@]}" --out "$OUT"
}

api() {
  local -r method=$1 path=$2
  shift 2
  # The token goes in through a file, so that it is not in the list of processes.
  curl --silent --show-error --fail --max-time 30 --request "$method" \
    --header @<(printf 'Authorization: Bearer %s\n' "$token") --header 'Accept: application/vnd.github+json' \
    "$@" "${GITHUB_API_URL:?}/$path"
}

# Prints the id of the comment that an earlier run left. A person who quotes it is not overwritten.
earlier_comment() {
  local -i page
  local comments id author
  # A personal token writes as its owner. The workflow's own writes as a bot, and may not ask who it is.
  author=$(api GET user 2>/dev/null | jq --raw-output .login)
  for page in {1..30}; do
    comments=$(api GET "repos/${GITHUB_REPOSITORY:?}/issues/$PULL_REQUEST/comments?per_page=100&page=$page") || return
    id=$(jq --arg marker "$marker" --arg author "$author" '
      map(select((if $author == "" then .user.type == "Bot" else .user.login == $author end) and (.body | startswith($marker))))[0].id // empty' <<<"$comments")
    if [[ -n $id || $(jq length <<<"$comments") -lt 100 ]]; then
      echo "$id"
      return
    fi
  done
}

comment() {
  local id
  local -a place=(POST "repos/${GITHUB_REPOSITORY:?}/issues/$PULL_REQUEST/comments")
  id=$(earlier_comment) || return
  [[ -z $id ]] || place=(PATCH "repos/${GITHUB_REPOSITORY:?}/issues/comments/$id")
  { echo "$marker" && cat "$summary"; } | jq --raw-input --slurp '{body: .}' | api "${place[@]}" --data-binary @- >/dev/null
}

# The code under test must not see the token.
readonly token=${TOKEN:-}
unset TOKEN

mkdir -p "$OUT" && rm -f "$summary" "$annotations"
run_gate
readonly code=$?
[[ -f $summary ]] || echo "## ⛔ flagcost could not run. The job's log says why." >"$summary"
[[ -z ${GITHUB_OUTPUT:-} ]] || printf '%s\n' "exit-code=$code" "artifact=${NAME:-flagcost}${SHARD:+.shard-${SHARD//\//-of-}}" >>"$GITHUB_OUTPUT"

if [[ -n ${SHARD:-} ]]; then
  [[ $code == 1 || $code == 3 ]] && exit 0
  exit "$code"
fi
[[ ! -f $annotations ]] || cat "$annotations"
[[ -z ${GITHUB_STEP_SUMMARY:-} ]] || cat "$summary" >>"$GITHUB_STEP_SUMMARY"
if [[ -n $token && -n ${PULL_REQUEST:-} ]]; then
  comment || echo "::notice::flagcost could not comment, as on a fork's pull request. The job summary has the result."
fi
if [[ $code == 3 && ${FAIL_ON_UNCLEAR:-false} != true ]]; then
  jq --exit-status 'all(.comparisons[].rows[]; .verdict == null or .difference_interval != null)' "$OUT/results.json" >/dev/null && exit 0
  echo "::error::A gated row has no interval at all, so it was not measured. Give the gate a longer time limit."
fi
exit "$code"
