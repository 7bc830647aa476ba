"""A client for GitHub's issues and comments, with its paging and its rate limits.

It is built on httpx because githubkit follows a page link to any host with the token, and by default repeats a POST
whose answer was lost, which can open an issue twice.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

import httpx

from ...data.errors import VkwatchError
from ...data.model.record import Record
from .http import Refused, TemporaryError, Unavailable, decode, header_number, parse_address, retrying, send

API = "https://api.github.com"
MAX_BODY = 65_536  # characters, of an issue or a comment
MAX_TITLE = 256

_RETRIES = 4
_LONGEST_WAIT = 900  # seconds; a rate limit that lasts longer ends the command
_ADVICE = {
    401: "Check $GITHUB_TOKEN.",
    403: "The token needs write access to issues, or to pull requests for a comment.",
    404: "Check the repository's name, and that the token can see it.",
    410: "Turn issues on in the repository's settings.",
}

T = TypeVar("T")


class User(Record, frozen=True):
    login: str = ""
    type: str = "User"


class Comment(Record, frozen=True):
    id: int
    html_url: str = ""
    body: str | None = None
    user: User | None = None


class Issue(Record, frozen=True):
    number: int
    title: str
    state: str
    html_url: str = ""
    body: str | None = None
    pull_request: dict[str, Any] | None = None


class _ErrorBody(Record, frozen=True):
    message: str
    errors: list[dict[str, Any] | str] | None = None


class RateLimited(TemporaryError):
    """GitHub turned the request away, so even a POST is safe to repeat."""


class GitHub:
    """Paths are relative to the repository, such as "/issues"."""

    def __init__(self, repository: str, token: str, api: str, say: Callable[[str], None]) -> None:
        if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
            raise VkwatchError(f"{repository!r} is not a GitHub repository. Write OWNER/NAME.")
        if not (token and token.isascii() and token.isprintable()):
            raise VkwatchError(f"Set $GITHUB_TOKEN to a token that may write issues in {repository}.")
        address = parse_address(api)
        schemes = ("https", "http") if address.host in ("localhost", "127.0.0.1", "::1") else ("https",)
        if not address.host or address.scheme not in schemes:
            raise VkwatchError(f"GitHub's API address must start with https://, as {API} does.")
        self.repository, self.say = repository, say
        # A renamed repository redirects. httpx drops the token from a redirect to another host.
        self._client = httpx.Client(base_url=address, timeout=30, follow_redirects=True)
        self._client.headers.update({"Authorization": f"Bearer {token}", "User-Agent": "vkwatch"})
        self._client.headers.update({"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"})
        self._quota_back_at = self._next_write_at = 0.0
        self._default_waits = (60 * 2**n for n in count())  # for rate limits that do not say how long they last

    @cached_property
    def login(self) -> str | None:
        """The token's user. A workflow's token, or an app's, has none."""
        try:
            return decode(self._request("GET", "/user"), User).login
        except Refused as error:
            if error.status not in (403, 404):
                raise
            return None

    def items(self, path: str, shape: type[T], **query: str) -> Iterator[T]:
        response = self._request("GET", f"/repos/{self.repository}{path}", params=query | {"per_page": "100"})
        yield from decode(response, list[shape])
        while "next" in response.links:
            address, own = response.url.join(response.links["next"]["url"]), self._client.base_url
            if (address.scheme, address.netloc) != (own.scheme, own.netloc):
                raise VkwatchError(f"GitHub's next page is on another host, {address.host}. The token was not sent.")
            response = self._request("GET", address)
            yield from decode(response, list[shape])

    def create(self, path: str, shape: type[T], find: Callable[[], T | None], **fields: object) -> T:
        """A POST whose answer was lost may have worked, so `find` looks for its result before it is sent again."""
        retry = retrying(Unavailable, _RETRIES, self.say)

        def find_or_post() -> T:
            found = find() if retry.statistics["attempt_number"] > 1 else None
            return found or decode(self._request("POST", f"/repos/{self.repository}{path}", json=fields), shape)

        return retry(find_or_post)

    def edit(self, path: str, **fields: object) -> None:
        self._request("PATCH", f"/repos/{self.repository}{path}", json=fields)

    def _request(self, method: str, url: str | httpx.URL, **options: Any) -> httpx.Response:
        safe_to_repeat = RateLimited if method == "POST" else TemporaryError
        return retrying(safe_to_repeat, _RETRIES, self.say)(self._send, method, url, **options)

    def _send(self, method: str, url: str | httpx.URL, **options: Any) -> httpx.Response:
        if (wait := self._quota_back_at - time.time()) > 0:
            raise _rate_limited("GitHub's rate limit is used up.", wait)
        if method != "GET":
            time.sleep(max(0, self._next_write_at - time.time()))
        response = send(self._client, "GitHub", method, url, **options)
        if method != "GET":
            self._next_write_at = time.time() + 1  # the pause between writes that GitHub asks for
        if header_number(response, "x-ratelimit-remaining") == 0:
            self._quota_back_at = (header_number(response, "x-ratelimit-reset") or 0) + 1
        if response.is_success:
            return response
        status, reason = response.status_code, _reason(response).rstrip(".")
        message = f"GitHub answered {status} to {response.request.method} {response.url.path}: {reason}."
        wait = header_number(response, "retry-after") or max(0, self._quota_back_at - time.time())
        if response.is_server_error:
            raise Unavailable(message, min(wait, _LONGEST_WAIT))
        # A secondary limit can be a 403 with no header. GitHub then tells it from a refusal by its message alone.
        if status == 429 or (status == 403 and (wait or "rate limit" in reason.lower())):
            raise _rate_limited(message, wait or next(self._default_waits))
        raise Refused(f"{message} {_ADVICE.get(status, '')}".rstrip(), status)


def _rate_limited(message: str, wait: float) -> VkwatchError:
    if wait > _LONGEST_WAIT:
        return VkwatchError(f"{message} Try again in {wait / 60:.0f} minutes.")
    return RateLimited(message, wait)


def _reason(response: httpx.Response) -> str:
    try:
        body = decode(response, _ErrorBody)
    except VkwatchError:
        return response.reason_phrase
    details = (e if isinstance(e, str) else str(e.get("message") or e.get("code")) for e in body.errors or ())
    return "; ".join([body.message, *details])
