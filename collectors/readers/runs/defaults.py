"""llama-bench's Markdown leaves out a setting that is at its default, and two defaults have changed."""

from collections import defaultdict
from collections.abc import Sequence

from ..rows import Block, Row

# Between these builds mmap was off for a while. data/model/series.py places the rows that say nothing of it.
LAST_WITH_MMAP, MMAP_AGAIN = 7700, 8577
LAST_WITHOUT_FLASH_ATTENTION, AUTO_FLASH_ATTENTION = 9222, 9637


def write_in_defaults(tables: Sequence[tuple[Block, int | None]]) -> None:
    """Add the defaults that follow from a table's build number, or from another table of that build in the file."""
    shown: dict[int | None, set[tuple[str, str]]] = defaultdict(set)
    for block, build in tables:
        shown[build].update(item for row in block.rows for item in row.subject.settings.items())
    for block, build in tables:
        block.rows = [_filled(row, build, shown[build]) for row in block.rows]


def _filled(row: Row, build: int | None, shown: set[tuple[str, str]]) -> Row:
    settings, defaults = row.subject.settings, {}
    if build is not None and not LAST_WITH_MMAP < build < MMAP_AGAIN:
        defaults["use_mmap"] = "1"
    elif (("use_mmap", "0") in shown) != (("use_mmap", "1") in shown):
        defaults["use_mmap"] = "1" if ("use_mmap", "0") in shown else "0"
    # `auto` arrived together with the default of -1 for ngl.
    if (build or 0) >= AUTO_FLASH_ATTENTION or (build is None and settings.get("n_gpu_layers") == "-1"):
        defaults["flash_attn"] = "auto"
    elif build is not None and build <= LAST_WITHOUT_FLASH_ATTENTION:
        defaults["flash_attn"] = "0"
    return row.with_subject(settings=defaults | settings) if defaults else row
