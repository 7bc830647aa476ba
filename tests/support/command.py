"""The installed `vkwatch` command."""

import sys
from pathlib import Path

VKWATCH = str(Path(sys.executable).with_name("vkwatch"))
