"""Limits on what one client can ask of the server."""

import math
import time

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ...data.text import format_bytes


class RateLimit:
    """Counts each address's requests, a minute at a time."""

    def __init__(self, per_minute: int) -> None:
        self._limit = RateLimitItemPerMinute(per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def check(self, request: Request) -> None:
        address = request.client.host if request.client else ""
        if not self._limiter.hit(self._limit, address):
            wait = math.ceil(self._limiter.get_window_stats(self._limit, address).reset_time - time.time())
            reason = f"More than {self._limit.amount} requests in a minute. Try again in {wait} s."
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
