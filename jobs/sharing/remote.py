"""A vkwatch server, as a runner talks to it."""

import os
import random
import time
from collections.abc import Callable
from typing import Any

import httpx
import msgspec

from ...data.errors import VkwatchError
from ...data.model.runs import Run

_PASSING = {408, 429, 500, 502, 503, 504, 507}
_LONGEST_PAUSE = 60
_PAGE = 1000


class Unreachable(VkwatchError):
    """No answer but passing errors, after every retry."""


class Refused(VkwatchError):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"The server answered {status}: {reason}")
        self.status = status


class Remote:
    """The token comes from $VKWATCH_TOKEN. Redirects are not followed, so it goes to this address alone."""

    def __init__(self, url: str, *, retries: int = 5, say: Callable[[str], None] = lambda text: None) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise VkwatchError(f"{url} is not an address: {error}") from error
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise VkwatchError("The server's address must look like https://vkwatch.example.org, with no password.")
        self.url = str(address.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/api")
        self.token = os.environ.get("VKWATCH_TOKEN", "").strip()
        if not (self.token.isascii() and self.token.isprintable()):
            raise VkwatchError("$VKWATCH_TOKEN is not a token. Set it to the line that `vkwatch token create` printed.")
        self.retries, self.say = retries, say
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self._client = httpx.Client(base_url=f"{self.url}/api", headers=headers, timeout=httpx.Timeout(300, connect=10))

    def request(self, method: str, path: str, shape: Any, **options: Any) -> Any:
        """The answer as `shape`. Every request of the API is safe to repeat, so passing errors are retried."""
        attempt = 0
        while True:
            pause = min(0.5 * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            try:
                response = self._client.request(method, path, **options)
            except httpx.RequestError as error:
                problem = f"{self.url} cannot be reached ({error or type(error).__name__})."
            else:
                if response.status_code not in _PASSING:
                    return _decoded(response, shape)
                problem = f"{self.url} answered {response.status_code}: {_reason(response)}"
                asked = response.headers.get("retry-after", "")
                pause += min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0
            if attempt == self.retries:
                raise Unreachable(problem)
            attempt += 1
            self.say(f"{problem} Trying again in {pause:.1f} s.")
            time.sleep(pause)

    def runs(self, machine: str, most: int) -> list[Run]:
        """A machine's latest runs, oldest first."""
        found: list[Run] = []
        while (limit := min(_PAGE, most - len(found))) > 0:
            query = {"machine": machine, "limit": limit, "offset": len(found)}
            found += (page := self.request("GET", "/runs", list[Run], params=query))
            if len(page) < limit:
                break
        return found[::-1]


def _decoded(response: httpx.Response, shape: Any) -> Any:
    if not response.is_success:
        raise Refused(response.status_code, _reason(response))
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:  # such as a proxy's sign-in page, which must not pass for a receipt
        raise Refused(response.status_code, f"but not as vkwatch does ({error}). Check the address.") from error


def _reason(response: httpx.Response) -> str:
    if response.is_redirect:
        return f"it has moved to {response.headers.get('location')}."
    try:
        return msgspec.json.decode(response.content, type=dict[str, str])["error"]
    except (msgspec.DecodeError, KeyError):
        return response.reason_phrase
