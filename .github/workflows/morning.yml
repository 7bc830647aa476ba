# What follows from the fleet's results: the static site, and the issues.
name: Morning

on:
  workflow_run:
    workflows: [Nightly]
    types: [completed]
  schedule:
    - cron: "23 8 * * *" # Nightly stays unfinished for a day if a runner is switched off
  workflow_dispatch:

permissions: {}

concurrency: vkwatch-morning

jobs:
  site:
    if: github.event.repository.private && vars.VKWATCH_RUNNERS && !vars.VKWATCH_URL
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          ref: vkwatch-history
          path: history
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Write the site
        run: |
          vkwatch import history
          vkwatch report --out site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
          retention-days: 7

  publish:
    needs: site
    if: vars.VKWATCH_PAGES == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  # Once for the fleet, and away from the runners, which need no right to write.
  alert:
    if: github.event.repository.private && vars.VKWATCH_ISSUES == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      issues: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - if: ${{ !vars.VKWATCH_URL }}
        uses: actions/checkout@v6
        with:
          ref: vkwatch-history
          path: history
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Keep the issues current
        env:
          URL: ${{ vars.VKWATCH_URL }}
          VKWATCH_TOKEN: ${{ secrets.VKWATCH_TOKEN }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          [[ -n $URL ]] || vkwatch import history
          vkwatch alert ${URL:+"--url=$URL"}
