"""What the clients of GitHub and of a vkwatch server share: checked addresses and answers, and retries."""

from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import httpx
import msgspec
import tenacity

from ...data.errors import VkwatchError

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=60) + tenacity.wait_random(0, 0.5)

T = TypeVar("T")


class Refused(VkwatchError):
    """An answer that asking again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class TemporaryError(VkwatchError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(TemporaryError):
    """The connection or the server failed. The request may have taken effect all the same."""


class NoAnswer(Unavailable):
    """The server took the connection, and then kept silent."""


def retrying(errors: type[TemporaryError], retries: int, say: Callable[[str], None]) -> tenacity.Retrying:
    """Retry these errors, after as long as the server asked for plus an exponential backoff.

    Each silence takes a whole timeout, so the second one ends the tries.
    """
    silences = count(1)

    def error(state: tenacity.RetryCallState) -> Any:
        return state.outcome and state.outcome.exception()

    def is_over(state: tenacity.RetryCallState) -> bool:
        return state.attempt_number > retries or (isinstance(error(state), NoAnswer) and next(silences) == 2)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(errors),
        stop=is_over,
        wait=lambda state: error(state).retry_after + _BACKOFF(state),
        before_sleep=lambda state: say(f"{error(state)} Trying again in {state.upcoming_sleep:.1f} s."),
        reraise=True,
    )


def parse_address(url: str) -> httpx.URL:
    try:
        return httpx.URL(url)
    except httpx.InvalidURL as error:
        raise VkwatchError(f"{url} is not an address: {error}") from error


def send(client: httpx.Client, name: str, method: str, url: str | httpx.URL, **options: Any) -> httpx.Response:
    try:
        return client.request(method, url, **options)
    except (httpx.ReadTimeout, httpx.WriteTimeout) as error:
        seconds = error.request.extensions["timeout"]["read"]
        raise NoAnswer(f"{name} took the connection, but has not answered in {seconds:g} s.") from error
    except httpx.RequestError as error:
        raise Unavailable(f"{name} cannot be reached ({str(error) or type(error).__name__}).") from error


def header_number(response: httpx.Response, name: str) -> int | None:
    text = response.headers.get(name, "")
    return int(text) if text.isdecimal() else None


def decode(response: httpx.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:  # such as a proxy's sign-in page, which must not pass for a receipt
        raise VkwatchError(f"{response.url.host} gave an unexpected answer ({error}). Check the address.") from error
