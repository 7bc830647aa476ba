# A workflow of its own, so that a runner that is switched off holds up no other's results.
name: One runner's night

on:
  workflow_call:
    inputs:
      runner:
        type: string
        required: true
      change:
        type: string

permissions: {}

jobs:
  measure:
    if: github.event.repository.private && vars.VKWATCH_RUNNERS
    runs-on: [self-hosted, "${{ inputs.runner }}"]
    timeout-minutes: 600
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Read the history
        if: ${{ !vars.VKWATCH_URL }}
        uses: actions/checkout@v6
        with:
          ref: vkwatch-history
          path: history
          persist-credentials: false
      - uses: ./.github/actions/nightly
        with:
          machine: ${{ inputs.runner }}
          url: ${{ vars.VKWATCH_URL }}
          history: ${{ !vars.VKWATCH_URL && 'history' || '' }}
          change: ${{ inputs.change }}
      - name: Gather the new bundles
        if: always() && !vars.VKWATCH_URL
        working-directory: history
        run: |
          mkdir -p "$RUNNER_TEMP/bundles"
          git ls-files -z --others -- '*.vkw' | xargs -0 -r cp --parents -t "$RUNNER_TEMP/bundles"
      - if: always() && !vars.VKWATCH_URL
        uses: actions/upload-artifact@v6
        with:
          name: bundles-${{ inputs.runner }}
          path: ${{ runner.temp }}/bundles
          overwrite: true
          retention-days: 7

  # With no server. Artifacts expire, so the bundles go into a branch.
  merge:
    needs: measure
    if: ${{ !cancelled() && needs.measure.result != 'skipped' && !vars.VKWATCH_URL }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          ref: vkwatch-history
          path: history
      - uses: actions/download-artifact@v7
        with:
          pattern: bundles-${{ inputs.runner }}
          path: bundles
          merge-multiple: true
      - name: Commit the new bundles
        run: |
          shopt -s nullglob
          for bundle in bundles/*/*.vkw; do
            kept="history/${bundle#bundles/}"
            [[ -e $kept ]] || install -D -m 644 "$bundle" "$kept"
          done
          cd history
          git add --all
          git diff --cached --quiet && exit
          git config user.name vkwatch
          git config user.email vkwatch@example.invalid
          git commit --quiet -m "Add the night of $(date -u +%F)"
          for _ in 1 2 3 4 5; do # other runners push too, and never the same file
            git pull --quiet --rebase origin vkwatch-history && git push --quiet origin HEAD:vkwatch-history && exit
          done
          exit 1
