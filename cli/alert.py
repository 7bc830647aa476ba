"""`vkwatch alert`: bring GitHub's issues, or a pull request's comment, up to date."""

import sys
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from ..collectors.readers.text import decode_text
from ..data.config import section
from ..data.errors import VkwatchError
from ..jobs.sharing.alerts import AlertSettings, keep_comment
from ..jobs.sharing.findings import Findings, served_findings, stored_findings
from ..jobs.sharing.issues import Issues
from ..jobs.sharing.remote import Remote
from .options.common import Db, Json, open_store, print_json, print_text, say


def command(
    repository: Annotated[str | None, Option(help="OWNER/NAME. Default: [alerts], else $GITHUB_REPOSITORY.")] = None,
    url: Annotated[str | None, Option(help="Take the changes from this vkwatch server, not from the store.")] = None,
    pull_request: Annotated[int | None, Option(min=1, help="Keep a comment on this one, and no issues.")] = None,
    comment: Annotated[
        Path | None, Option(help="Its Markdown, as from `compare --markdown`. Default: standard input.")
    ] = None,
    api_url: Annotated[str | None, Option(help="GitHub's API. Default: [alerts], else $GITHUB_API_URL.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change on GitHub, and change nothing.")] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Keep one GitHub issue for each confirmed change, or one comment on a pull request. Reads $GITHUB_TOKEN."""
    settings = section("alerts", AlertSettings)
    settings = replace(settings, repository=repository or settings.repository, api_url=api_url or settings.api_url)
    github = settings.connect(say)
    if pull_request:
        pending = [keep_comment(github, pull_request, _read_comment(comment), dry_run)]
    elif comment:
        raise VkwatchError("--comment needs --pull-request.")
    else:
        findings = _all_served(Remote(url, say)) if url else stored_findings(open_store(db, create=False))
        pending = Issues(github, settings, findings, dry_run).keep_current()
    actions = []
    for action in pending:
        actions.append(action)
        if action.action != "unchanged":
            (say if json else print_text)(f"{action}  {action.url or ''}".rstrip())
    if json:
        print_json(actions)
    if dry_run or all(action.action == "unchanged" for action in actions):
        say("This was a dry run." if dry_run else f"{github.repository} is up to date.")


def _all_served(remote: Remote) -> Findings:
    # A private server shows a runner's token only its own changes, which would pass for all. It refuses this list.
    remote.request("GET", "/series", list, params={"limit": 1})
    return served_findings(remote)


def _read_comment(path: Path | None) -> str:
    piped = path is None or str(path) == "-"
    if piped and sys.stdin.isatty():
        raise VkwatchError("Give the comment with --comment FILE, or pipe `vkwatch compare --markdown` in.")
    text = decode_text(path.read_bytes() if path and not piped else sys.stdin.buffer.read()).replace("\r\n", "\n")
    if not text.strip():
        raise VkwatchError("The comment is empty, so the pull request was left as it is.")
    return text
