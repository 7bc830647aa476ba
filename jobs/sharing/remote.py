"""A client for a vkwatch server's API."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeVar

import httpx

from ...data.errors import VkwatchError
from .http import NoAnswer, Refused, Unavailable, decode, header_number, parse_address, retrying, send

_TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504, 507}
_LONGEST_RETRY_AFTER = 60  # seconds
_HEALTH_SECONDS = 5
_TIMEOUT = httpx.Timeout(20, connect=10)
_LIST_TIMEOUT = httpx.Timeout(120, connect=10)  # the server may have to analyse first

T = TypeVar("T")


class Remote:
    """The token comes from $VKWATCH_TOKEN. Redirects are not followed, so it goes to this address alone."""

    def __init__(self, url: str, say: Callable[[str], None], retries: int = 5) -> None:
        address = parse_address(url)
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise VkwatchError("The server's address must look like https://vkwatch.example.org, with no password.")
        self.url = str(address.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/api")
        self.token = os.environ.get("VKWATCH_TOKEN", "").strip()
        if not (self.token.isascii() and self.token.isprintable()):
            raise VkwatchError("$VKWATCH_TOKEN is not a token. Set it to the line that `vkwatch token create` printed.")
        self.retries, self.say = retries, say
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self._client = httpx.Client(base_url=f"{self.url}/api", headers=headers, timeout=_TIMEOUT)

    def request(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        """The answer as `shape`. Every request of this API is safe to repeat."""
        return decode(retrying(Unavailable, self.retries, self.say)(self._send, method, path, **options), shape)

    def items(self, path: str, shape: type[T], page_size: int = 200, **query: str) -> Iterator[T]:
        """The items of a list, fetched a page at a time as they are needed."""
        for offset in count(step=page_size):
            parameters = query | {"limit": page_size, "offset": offset}
            page = self.request("GET", path, list[shape], params=parameters, timeout=_LIST_TIMEOUT)
            yield from page
            if len(page) < page_size:
                return

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = send(self._client, self.url, method, path, **options)
        except NoAnswer as silence:
            if self._is_alive():  # it is only busy, so it is worth all the tries
                raise Unavailable(str(silence)) from silence
            raise
        if response.is_success:
            return response
        message = f"{self.url} answered {response.status_code}: {_reason(response)}"
        if response.status_code in _TEMPORARY_STATUSES:
            raise Unavailable(message, min(header_number(response, "retry-after") or 0, _LONGEST_RETRY_AFTER))
        raise Refused(message, response.status_code)

    def _is_alive(self) -> bool:
        try:
            return self._client.get("/health", timeout=_HEALTH_SECONDS).is_success
        except httpx.RequestError:
            return False


def _reason(response: httpx.Response) -> str:
    if response.is_redirect:
        return f"it has moved to {response.headers.get('location')}."
    try:
        return decode(response, dict[str, str])["error"]
    except (VkwatchError, KeyError):
        return f"{response.reason_phrase}."
