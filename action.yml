name: octopus-check
description: Judge claims about SAE features from their locks, and list whatever a change makes easier to pass.

inputs:
  paths:
    description: Studies, folders or claim files, one on each line.
    default: claims
  base:
    description: The commit or branch to compare with. If it is empty, nothing is compared.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  fail-on:
    description: Which differences from the base fail the job. One of `loosening`, `change` and `never`.
    default: loosening
  requirements:
    description: A requirements file of packages that provide checks or metrics. Their dependencies are not installed.
    default: ""
  python-version:
    description: 3.11 or later.
    default: "3.11"

outputs:
  review:
    description: The Markdown file of the differences, for a comment on the pull request.
    value: ${{ steps.diff.outputs.review }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        # This leaves the caller's job as it was. On a self-hosted runner, Python then cannot find its own library,
        # so each step sets LD_LIBRARY_PATH for itself.
        update-environment: false

    - id: install
      name: Install what judging a lock needs
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        REQUIREMENTS: ${{ inputs.requirements }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        # With -I, a venv.py or a pip.py in the repository under review is not imported.
        "$PYTHON" -I -m venv --clear "$RUNNER_TEMP/octopus-check"
        pip=("$RUNNER_TEMP/octopus-check/bin/python" -I -m pip install --quiet --no-compile --disable-pip-version-check)
        "${pip[@]}" --requirement "$GITHUB_ACTION_PATH/requirements/gate.txt" --constraint "$GITHUB_ACTION_PATH/constraints.txt"
        "${pip[@]}" --no-deps "$GITHUB_ACTION_PATH"
        if [ -n "$REQUIREMENTS" ]; then
          "${pip[@]}" --no-deps --requirement "$REQUIREMENTS"
        fi

    - id: diff
      name: Compare the claims with the base's
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
        BASE: ${{ inputs.base }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        # The first push of a branch has a base of zeros.
        if [[ "$BASE" =~ ^0*$ ]]; then
          printf 'There is no base, so the claims were not compared.\n\n' | tee -a "$GITHUB_STEP_SUMMARY"
          exit 0
        fi
        # A pull request is checked out as a merge into its branch, which may have moved on from the event's base.
        # The commit's own text names its parents, even in a shallow clone.
        read -r first second <<<"$(git cat-file commit HEAD | sed -n '1,/^$/s/^parent //p' | xargs)"
        if [[ "$BASE" == "$PULL_BASE" && "$second" == "$PULL_HEAD" ]]; then
          BASE="$first"
        fi
        if ! git rev-parse --quiet --verify --end-of-options "$BASE^{commit}" >/dev/null; then
          git fetch --quiet --no-tags --depth=1 --end-of-options origin "${BASE#origin/}"
          BASE="$(git rev-parse FETCH_HEAD)"
        fi
        studies=()
        while read -r path; do studies+=(${path:+"$path"}); done <<<"$PATHS"
        review="$(mktemp "$RUNNER_TEMP/octopus-review.XXXXXX")"
        echo "review=$review" >>"$GITHUB_OUTPUT"
        # In the log, a study's text must not act as a workflow command.
        token="$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
        echo "::stop-commands::$token"
        trap 'echo "::$token::"; cat "$review" >>"$GITHUB_STEP_SUMMARY"' EXIT
        "$RUNNER_TEMP/octopus-check/bin/octopus-check" diff --base="$BASE" --fail-on="$FAIL_ON" --markdown="$review" -- "${studies[@]}" 2>&1

    - id: gate
      name: Judge the claims from their locks
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        studies=()
        while read -r path; do studies+=(${path:+"$path"}); done <<<"$PATHS"
        verdicts="$(mktemp "$RUNNER_TEMP/octopus-verdicts.XXXXXX")"
        token="$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
        echo "::stop-commands::$token"
        trap 'echo "::$token::"; cat "$verdicts" >>"$GITHUB_STEP_SUMMARY"' EXIT
        # Not pytest, which would obey the conftest.py and the settings of the change under review.
        "$RUNNER_TEMP/octopus-check/bin/octopus-check" run --evidence=lock --markdown="$verdicts" -- "${studies[@]}" 2>&1
