"""Keep one comment on a pull request, and edit it in place."""

from .alerts import Action
from .github import MAX_BODY, Comment, GitHub
from .messages import truncated, without_mentions

_MARKER = "<!-- vkwatch comparison -->"


def keep_comment(github: GitHub, number: int, markdown: str, dry_run: bool = False) -> Action:
    path = f"/issues/{number}/comments"
    body = truncated(f"{_MARKER}\n\n{without_mentions(markdown.strip())}", MAX_BODY)

    def find_own() -> Comment | None:
        marked = (c for c in github.items(path, Comment) if (c.body or "").startswith(_MARKER))
        return next((c for c in marked if c.user and (c.user.type == "Bot" or c.user.login == github.login)), None)

    if comment := find_own():
        action = "unchanged" if comment.body == body else "updated"
        if action == "updated" and not dry_run:
            github.edit(f"/issues/comments/{comment.id}", body=body)
    else:
        action = "commented"
        comment = None if dry_run else github.create(path, Comment, find_own, body=body)
    return Action(action, number, comment and comment.html_url, None, "the comparison")
