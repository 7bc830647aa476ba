# This builds and runs a stranger's code on the runners. So a person starts it, and names the commit that they read.
name: Compare a pull request

on:
  workflow_dispatch:
    inputs:
      pull-request:
        description: Its number, in the repository that the runners' checkouts were cloned from
        required: true
      commit:
        description: The full hash of its head, as you reviewed it
        required: true
      runner:
        description: Only this runner
      test:
        description: Such as pp512,tg128
      policy:
        description: Such as default,prefer-host
      model:
        description: A GGUF file on the runners, hf:OWNER/REPO or slice:NAME. Empty measures the default suite
      comment:
        description: Keep a comment on the pull request
        type: boolean
        default: false

permissions: {}

jobs:
  measure:
    if: github.event.repository.private && vars.VKWATCH_RUNNERS
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(inputs.runner && format('[{0}]', toJSON(inputs.runner)) || vars.VKWATCH_RUNNERS) }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 240
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Compare
        env:
          MACHINE: ${{ matrix.runner }}
          NUMBER: ${{ inputs.pull-request }}
          COMMIT: ${{ inputs.commit }}
          TEST: ${{ inputs.test }}
          POLICY: ${{ inputs.policy }}
          MODEL: ${{ inputs.model }}
          VKWATCH_TOKEN: ""
        run: |
          [[ $NUMBER =~ ^[0-9]+$ ]] || { echo "The pull request must be a number."; exit 2; }
          exec 2>&1 # so that the log keeps progress and errors in order
          mkdir -p "$RUNNER_TEMP/comparison"
          vkwatch compare master "pr=$NUMBER" "--head=$COMMIT" --markdown "--machine=$MACHINE" \
            "--repo=${VKWATCH_REPO:?Set it in the .env file of the runner}" \
            ${TEST:+"--test=$TEST"} ${POLICY:+"--policy=$POLICY"} ${MODEL:+"--model=$MODEL"} |
            tee -a "$GITHUB_STEP_SUMMARY" > "$RUNNER_TEMP/comparison/$MACHINE.md"
        shell: bash
      - if: inputs.comment
        uses: actions/upload-artifact@v6
        with:
          name: comparison-${{ matrix.runner }}
          path: ${{ runner.temp }}/comparison
          overwrite: true
          retention-days: 7

  # The token that can write never meets the pull request's code.
  comment:
    needs: measure
    if: ${{ !cancelled() && needs.measure.result != 'skipped' && inputs.comment }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency: vkwatch-comment-${{ inputs.pull-request }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v7
        with:
          pattern: comparison-*
          path: comparisons
          merge-multiple: true
      - name: Keep the comment current
        env:
          NUMBER: ${{ inputs.pull-request }}
          UPSTREAM: ${{ vars.VKWATCH_UPSTREAM }}
          GITHUB_TOKEN: ${{ secrets.VKWATCH_COMMENT_TOKEN }}
        run: |
          awk 'FNR == 1 && NR > 1 { print "\n---\n" } 1' comparisons/*.md > comment.md
          vkwatch alert "--repository=${UPSTREAM:?Set the variable VKWATCH_UPSTREAM}" "--pull-request=$NUMBER" --comment comment.md
