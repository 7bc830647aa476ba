"""The part of GitHub's REST API that alerts use: issues and comments, with its paging and its limits."""

import re
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import httpx
import msgspec

from ...data.errors import VkwatchError
from ...data.model.record import Record

API = "https://api.github.com"
MAX_BODY = 65_536  # characters, of an issue or a comment
MAX_TITLE = 256

_RETRIES = 4
_LONGEST_WAIT = 900  # seconds; a limit that lasts longer is left to the next call
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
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


class Label(Record, frozen=True):
    name: str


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
    user: User | None = None
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, Any] | None = None


class _Complaint(Record, frozen=True):
    message: str = ""
    errors: list[dict[str, Any] | str] | None = None


class GitHubError(VkwatchError):
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        said = f"GitHub answered {self.status} to {response.request.method} {response.url.path}: {_reason(response)}"
        super().__init__(f"{said.rstrip('.')}. {_ADVICE.get(self.status, '')}".rstrip())


class Uncertain(VkwatchError):
    """A POST got no clear answer. It may have worked, so look before sending it again."""


class GitHub:
    def __init__(self, repository: str, token: str, api: str = API, say: Callable[[str], None] = print) -> None:
        if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
            raise VkwatchError(f"{repository!r} is not a GitHub repository. Write OWNER/NAME.")
        if not (token and token.isascii() and token.isprintable()):
            raise VkwatchError("Set $GITHUB_TOKEN to a token that may write issues in " + repository + ".")
        try:
            address = httpx.URL(api)
        except httpx.InvalidURL as error:
            raise VkwatchError(f"{api} is not an address: {error}") from error
        if not address.host or not (
            address.scheme == "https" or (address.scheme == "http" and address.host in _LOOPBACK)
        ):
            raise VkwatchError(f"GitHub's API address must start with https://, as {API} does.")
        self.repository, self.say = repository, say
        headers = {
            "Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "vkwatch",
        }  # fmt: skip
        # A renamed repository redirects. httpx drops the token from a redirect to another host.
        self._client = httpx.Client(base_url=address, headers=headers, timeout=30, follow_redirects=True)
        self._not_before = self._no_write_before = 0.0

    @cached_property
    def login(self) -> str | None:
        """Whose token it is. A workflow's token, or an app's, is nobody's."""
        try:
            return _decoded(self._request("GET", "/user"), User).login
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return None

    def issues(self, **filters: str) -> list[Issue]:
        """Open and closed, oldest first, so that a new one cannot shift the pages."""
        listed = self._pages("/issues", Issue, state="all", sort="created", direction="asc", **filters)
        return [issue for issue in listed if issue.pull_request is None]

    def comments(self, number: int) -> Iterator[Comment]:
        return self._pages(f"/issues/{number}/comments", Comment)

    def create_issue(self, **fields: object) -> Issue:
        return self._write("POST", "/issues", Issue, fields)

    def edit_issue(self, number: int, **fields: object) -> Issue:
        return self._write("PATCH", f"/issues/{number}", Issue, fields)

    def create_comment(self, number: int, body: str) -> Comment:
        return self._write("POST", f"/issues/{number}/comments", Comment, {"body": body})

    def edit_comment(self, id: int, body: str) -> Comment:
        return self._write("PATCH", f"/issues/comments/{id}", Comment, {"body": body})

    def _write(self, method: str, path: str, shape: type[T], fields: dict[str, object]) -> T:
        time.sleep(max(0.0, self._no_write_before - time.time()))
        try:
            return _decoded(self._request(method, f"/repos/{self.repository}{path}", json=fields), shape)
        finally:
            self._no_write_before = time.time() + 1  # the pause that GitHub asks for

    def _pages(self, path: str, shape: type[T], **query: str) -> Iterator[T]:
        response = self._request("GET", f"/repos/{self.repository}{path}", params=query | {"per_page": "100"})
        while True:
            yield from _decoded(response, list[shape])
            if not (following := response.links.get("next", {}).get("url")):
                return
            address, own = response.url.join(following), self._client.base_url
            if (address.scheme, address.netloc) != (own.scheme, own.netloc):
                raise VkwatchError(f"GitHub's next page is on another host, {address.host}. The token stays here.")
            response = self._request("GET", address)

    def _request(self, method: str, address: str | httpx.URL, **options: Any) -> httpx.Response:
        problem = ""
        for attempt in range(_RETRIES + 1):
            self._wait(problem or "GitHub's rate limit is used up.")
            try:
                response = self._client.request(method, address, **options)
            except httpx.RequestError as error:
                problem, wait = f"GitHub cannot be reached ({error or type(error).__name__}).", None
            else:
                wait = _limited_for(response, attempt)
                self._not_before = time.time() + (wait or 0)
                if response.is_success:
                    return response
                if response.status_code < 500 and (wait is None or response.status_code not in (403, 429)):
                    raise GitHubError(response)
                problem = f"GitHub answered {response.status_code}: {_reason(response).rstrip('.')}."
                wait = None if response.is_server_error else wait
            if wait is None:
                self._not_before = max(self._not_before, time.time() + 0.5 * 2**attempt)
                if method == "POST":
                    raise Uncertain(problem)
        raise VkwatchError(problem)

    def _wait(self, why: str) -> None:
        seconds = self._not_before - time.time()
        if seconds > _LONGEST_WAIT:
            raise VkwatchError(f"{why} Try again in {seconds / 60:.0f} minutes.")
        if seconds > 0:
            self.say(f"{why} Waiting {seconds:.1f} s.")
            time.sleep(seconds)


def _limited_for(response: httpx.Response, attempt: int) -> float | None:
    """How long a rate limit asks for silence, in the order that GitHub documents."""
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return int(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0.0, int(reset) - time.time()) + 1
    if response.status_code == 429 or (response.status_code == 403 and "rate limit" in _reason(response).lower()):
        return 60 * 2**attempt
    return None


def _decoded(response: httpx.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:
        raise VkwatchError(f"{response.url.host} does not answer as GitHub's API does: {error}") from error


def _reason(response: httpx.Response) -> str:
    try:
        complaint = msgspec.json.decode(response.content, type=_Complaint)
    except msgspec.DecodeError:
        return response.reason_phrase
    details = (e if isinstance(e, str) else str(e.get("message") or e.get("code")) for e in complaint.errors or ())
    return "; ".join([complaint.message or response.reason_phrase, *details])
