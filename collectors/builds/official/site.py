"""Where releases are published: GitHub, or the mirror that $VKWATCH_RELEASES names."""

import hashlib
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import tenacity

from ....data.errors import VkwatchError
from ....data.privacy import scrub
from ....data.text import format_bytes
from ...machine.system import system_and_architecture
from .archives import LARGEST, BadArchive, archive_names

VARIABLE = "VKWATCH_RELEASES"
REPOSITORY = "https://github.com/ggml-org/llama.cpp"
ARCHIVES = f"{REPOSITORY}/releases/download"
API = "https://api.github.com/repos/ggml-org/llama.cpp"


class Stopped(Exception):
    """A download was told to give way. What it had fetched is kept."""


class _Unavailable(VkwatchError):
    """Asking again may help."""


_retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(_Unavailable),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(multiplier=0.5),
    reraise=True,
)


class Site:
    """GitHub's API allows 60 requests an hour without a token, so only a release that is downloaded costs one."""

    def __init__(self) -> None:
        mirror = os.environ.get(VARIABLE, "").strip().rstrip("/")
        if mirror and not mirror.startswith(("http://", "https://")):
            raise VkwatchError(f"${VARIABLE} must be an address that starts with https:// or http://.")
        self.address = mirror or ARCHIVES
        self._api = API if self.address == ARCHIVES else None
        self._client = httpx.Client(follow_redirects=True, timeout=30, headers={"Accept-Encoding": "identity"})
        self._system = system_and_architecture()
        self.names: dict[int, str | None] = {}  # of the archives that were asked for; None where there is none

    def __str__(self) -> str:
        return scrub(self.address)

    def archive_name(self, number: int) -> str | None:
        """None if this number has no release for this system."""
        if number not in self.names:
            names = archive_names(number, *self._system)
            self.names[number] = next((name for name in names if self._has(f"b{number}/{name}")), None)
        return self.names[number]

    def listed(self) -> list[int]:
        """Releases that the site lists, the newest first. GitHub's own "latest" is a vX.Y.Z with no binaries."""
        if self._api:
            text = " ".join(release["tag_name"] for release in self._ask_api("releases?per_page=10"))
        else:
            text = self._text("")
        return sorted({int(number) for number in re.findall(r"\bb(\d{1,5})\b", text)}, reverse=True)

    @_retried
    def download(self, path: str, file: Path, stop: threading.Event) -> None:
        """Goes on from what the file already holds."""
        start = file.stat().st_size if file.exists() else 0
        with self._request("GET", path, {"Range": f"bytes={start}-"} if start else {}) as response:
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # it is all here
            response.raise_for_status()
            with file.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as output:
                for chunk in response.iter_raw():
                    output.write(chunk)
                    if output.tell() > LARGEST:
                        raise BadArchive(f"{path} is larger than {format_bytes(LARGEST)}.")
                    if stop.is_set():
                        raise Stopped

    def verify(self, number: int, name: str, file: Path) -> None:
        """Against the published digest, if there is one. Old releases have none."""
        with file.open("rb") as content:
            actual = hashlib.file_digest(content, "sha256").hexdigest()
        if (published := self._digest(number, name)) and published != actual:
            raise BadArchive(f"{name} has the SHA-256 digest {actual}, but {self} publishes {published}.")

    def commits(self, old: int, new: int) -> list[tuple[str, str]]:
        """The hash and subject of each commit after one release, up to another. Empty where the site cannot tell."""
        try:
            commits = self._ask_api(f"compare/b{old}...b{new}")["commits"] if self._api else []
        except VkwatchError:
            return []
        return [(commit["sha"], commit["commit"]["message"].partition("\n")[0]) for commit in commits]

    def _digest(self, number: int, name: str) -> str | None:
        if not self._api:
            text = self._text(f"b{number}/{name}.sha256")
        else:
            try:
                assets = self._ask_api(f"releases/tags/b{number}")["assets"]
            except VkwatchError as error:
                logging.getLogger(__name__).warning("The digest of b%d was not checked. %s", number, error)
                return None
            text = "".join(asset.get("digest") or "" for asset in assets if asset["name"] == name)
        found = re.search(r"\b[0-9a-f]{64}\b", text.lower())
        return found[0] if found else None

    def _ask_api(self, path: str) -> Any:
        token = os.environ.get("GITHUB_TOKEN")
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return self._client.get(f"{self._api}/{path}", headers=headers).raise_for_status().json()
        except (httpx.HTTPError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise VkwatchError(f"GitHub's API did not answer: {reason}. $GITHUB_TOKEN raises its limit.") from None

    @_retried
    def _has(self, path: str) -> bool:
        with self._request("HEAD", path) as response:
            if response.is_success or response.status_code == httpx.codes.NOT_FOUND:
                return response.is_success
        with self._request("GET", path) as response:  # not every server takes HEAD
            return response.status_code != httpx.codes.NOT_FOUND and response.raise_for_status().is_success

    @_retried
    def _text(self, path: str) -> str:
        """Empty where a mirror does not offer it."""
        with self._request("GET", path) as response:
            return next(response.iter_text(2**22), "") if response.is_success else ""

    @contextmanager
    def _request(self, method: str, path: str, headers: dict[str, str] | None = None) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, f"{self.address}/{path}", headers=headers) as response:
                yield response
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            kind = _Unavailable if status >= 500 or status == httpx.codes.TOO_MANY_REQUESTS else VkwatchError
            raise kind(f"{self} answered {status} for {path}.") from None
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise _Unavailable(f"Cannot download from {self}: {str(error) or type(error).__name__}.") from None
