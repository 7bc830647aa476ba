# Does nothing until a private repository sets the variable VKWATCH_RUNNERS. See docs/ci.md.
name: Nightly

on:
  schedule:
    - cron: "23 1 * * *"
  workflow_dispatch:
    inputs:
      runner:
        description: Only this runner
      change:
        description: Also bisect the change with this id

permissions: {}

jobs:
  night:
    if: github.event.repository.private && vars.VKWATCH_RUNNERS
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(inputs.runner && format('[{0}]', toJSON(inputs.runner)) || vars.VKWATCH_RUNNERS) }}
    permissions:
      contents: write # for the hosted job that commits bundles; the runner's own job only reads
    uses: ./.github/workflows/night.yml
    with:
      runner: ${{ matrix.runner }}
      change: ${{ inputs.change }}
