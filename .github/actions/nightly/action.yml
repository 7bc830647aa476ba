name: vkwatch nightly
description: Install vkwatch and do this runner's night. An empty input leaves the choice to vkwatch.toml.

inputs:
  repo:
    description: The runner's own configured checkout of llama.cpp. Default, $VKWATCH_REPO.
  machine:
    description: The machine's name.
  url:
    description: The vkwatch server.
  token:
    description: This runner's upload token. Default, $VKWATCH_TOKEN.
  history:
    description: With no server, the folder of bundles to read and add to.
  budget:
    description: Seconds for skipped commits.
  bisect:
    description: '"true" bisects confirmed regressions.'
  change:
    description: The id of a change to bisect.
  exit-code:
    description: '"true" fails the step while a confirmed regression is open.'
  github-token:
    description: Needed only where vkwatch.toml turns on [alerts] issues.

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/../setup/install"'
    - name: Do the night
      shell: bash
      env:
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_MACHINE: ${{ inputs.machine }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_BISECT: ${{ inputs.bisect }}
        INPUT_CHANGE: ${{ inputs.change }}
        INPUT_EXIT_CODE: ${{ inputs.exit-code }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      # With exec, the signal of a cancelled job reaches vkwatch, which then sends what it has.
      run: |
        repo="${INPUT_REPO:-${VKWATCH_REPO:-}}"
        export VKWATCH_TOKEN="${INPUT_TOKEN:-${VKWATCH_TOKEN:-}}"
        unset INPUT_TOKEN
        switches=()
        if [[ $INPUT_BISECT == true ]]; then switches+=(--bisect); fi
        if [[ $INPUT_EXIT_CODE == true ]]; then switches+=(--exit-code); fi
        exec vkwatch nightly "${switches[@]}" ${repo:+"--repo=$repo"} ${INPUT_MACHINE:+"--machine=$INPUT_MACHINE"} \
          ${INPUT_URL:+"--url=$INPUT_URL"} ${INPUT_HISTORY:+"--history=$INPUT_HISTORY"} \
          ${INPUT_BUDGET:+"--budget=$INPUT_BUDGET"} ${INPUT_CHANGE:+"--change=$INPUT_CHANGE"}
