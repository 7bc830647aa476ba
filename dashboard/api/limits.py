"""Limits on what one client can ask of the server."""

import math
import time
from collections import Counter

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ...data.text import format_bytes


class RateLimit:
    """Counts requests by address and starts afresh each minute, so its memory stays small."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self.counts: Counter[str] = Counter()
        self.ends = 0.0

    def check(self, request: Request) -> None:
        now = time.monotonic()
        if now >= self.ends:
            self.counts, self.ends = Counter(), now + 60
        address = request.client.host if request.client else ""
        self.counts[address] += 1
        if self.counts[address] > self.per_minute:
            wait = math.ceil(self.ends - now)
            reason = f"More than {self.per_minute} requests in a minute. Try again in {wait} s."
            raise HTTPException(429, reason, {"Retry-After": str(wait)})


async def read_body(request: Request, limit: int) -> bytes:
    """The body, refused as soon as it is known to pass the limit."""
    too_large = HTTPException(413, f"The body is larger than the limit of {format_bytes(limit)}.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
