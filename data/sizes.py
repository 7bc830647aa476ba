"""Sizes as people write them."""

import re
from decimal import Decimal

from .errors import VkwatchError

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(i?b?)|b|bytes)?", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    """Bytes. `512M` and `512MiB` count in 1024s, `512MB` in 1000s."""
    match = _SIZE.fullmatch(text.strip().replace("_", ""))
    if match and (match[2] or match[1].isdecimal()):
        base = 1000 if (match[3] or "").lower() == "b" else 1024
        size = int(Decimal(match[1]) * base ** ("kmgt".index(match[2].lower()) + 1 if match[2] else 0))
        if 0 < size < 2**62:
            return size
    raise VkwatchError(f"{text!r} is not a size. Write a positive number of bytes, or such as 64MiB or 1.5GiB.")
