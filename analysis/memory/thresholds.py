"""The numbers in this package that were chosen by judgement. The rest are facts about ggml."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    # The share of a device's memory that weights may take. The KV cache, compute buffers and the desktop need the rest.
    room_for_weights: float = 0.9
    # b1000 came long before the Vulkan backend, so a lower number counts the commits of a squashed copy.
    least_build_number: int = 1000


THRESHOLDS = Thresholds()
