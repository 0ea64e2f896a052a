# Include this in .gitlab-ci.yml, and set FLAGCOST_REPOSITORY to the git URL that you take flagcost from.
flagcost:
  image: rust:latest
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  before_script:
    - apt-get update && apt-get install -y valgrind jq
    # Outside the checkout, the project's own toolchain file does not choose the compiler.
    - (cd / && cargo install --locked --root "$CI_PROJECT_DIR/target/flagcost-tool" --git "$FLAGCOST_REPOSITORY" cargo-flagcost)
  script:
    # A merged-results pipeline checks out a merge, and only there is the target's commit set: it is that merge's parent.
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - target/flagcost-tool/bin/cargo-flagcost check --base "$base" --out flagcost-report || code=$?
    # A gated row without any interval was not measured, and always fails.
    - jq --exit-status 'all(.comparisons[].rows[]; .verdict == null or .difference_interval != null)' flagcost-report/results.json
    - exit "${code:-0}"
  cache:
    key: flagcost
    paths: [target/flagcost-tool, target/flagcost/cache]
  # Exit code 3 is "unclear". Remove this to fail on it too.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    expose_as: flagcost report
    paths:
      - flagcost-report/report.html
      - flagcost-report/results.json
    reports:
      junit: flagcost-report/junit.xml
