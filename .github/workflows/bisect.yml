# Between two revisions. To bisect a known change by its id, dispatch Nightly, which also tells the server.
name: Bisect

on:
  workflow_dispatch:
    inputs:
      runner:
        description: The runner's label
        required: true
      bad:
        description: A bad revision, such as b4678 or a hash
        required: true
      good:
        description: A good revision. Empty steps back until one is found
      test:
        description: Such as tg128
      policy:
        description: Such as prefer-host
      model:
        description: A GGUF file on the runner, or hf:OWNER/REPO. Empty uses random weights

permissions: {}

jobs:
  bisect:
    if: github.event.repository.private && vars.VKWATCH_RUNNERS
    runs-on: [self-hosted, "${{ inputs.runner }}"]
    timeout-minutes: 600
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Bisect
        env:
          MACHINE: ${{ inputs.runner }}
          BAD: ${{ inputs.bad }}
          GOOD: ${{ inputs.good }}
          TEST: ${{ inputs.test }}
          POLICY: ${{ inputs.policy }}
          MODEL: ${{ inputs.model }}
          VKWATCH_TOKEN: ""
        run: |
          git -C "${VKWATCH_REPO:?Set it in the .env file of the runner}" fetch --quiet origin
          exec vkwatch bisect --markdown "--repo=$VKWATCH_REPO" "--machine=$MACHINE" "--out=$RUNNER_TEMP/bisect.vkw" \
            "--bad=$BAD" ${GOOD:+"--good=$GOOD"} ${TEST:+"--test=$TEST"} ${POLICY:+"--policy=$POLICY"} \
            ${MODEL:+"--model=$MODEL"} >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the runs
        if: always() && vars.VKWATCH_URL
        env:
          URL: ${{ vars.VKWATCH_URL }}
        run: |
          if [[ -e $RUNNER_TEMP/bisect.vkw ]]; then vkwatch upload "$RUNNER_TEMP/bisect.vkw" "--url=$URL"; fi
