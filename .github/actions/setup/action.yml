name: Set up vkwatch
description: Put vkwatch on the PATH. Needs Python 3.11 or later, as python3 or $PYTHON.

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/install"'
