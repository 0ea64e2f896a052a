# Include this in .gitlab-ci.yml, and set FLAGCOST_REPOSITORY to the git URL that you take flagcost from.
flagcost:
  image: rust:latest
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  before_script:
    - apt-get update && apt-get install -y valgrind
    - cargo install --locked --git "$FLAGCOST_REPOSITORY" cargo-flagcost
  script:
    - cargo flagcost check --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --out flagcost-report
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
