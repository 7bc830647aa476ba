"""Turn what the user wrote after --rev into revisions."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ...data.errors import VkwatchError
from .source import BuildSource, Revision


def choose_revisions(
    source: BuildSource, names: Sequence[str], *, every: int = 1, last: int | None = None
) -> list[Revision]:
    """Names and ranges, in the order given. As in git, `A..B` leaves A out. Thinning always keeps the newest."""
    found = (
        [revision for name in names for revision in _expand(source, name)]
        if names
        else source.select(["HEAD"] if last else ())
    )
    if last and len(found) == 1 and not any(".." in name for name in names):
        oldest = source.before(found[0], (last - 1) * every) if last > 1 else None
        found = [oldest, *source.between(oldest, found[0])] if oldest else found
    found = [revision for revision in found if source.exists(revision)]
    distinct = list({(revision.key, revision.build.label): revision for revision in found}.values())
    return distinct[::-every][:last][::-1]


def labelled(revision: Revision, label: str) -> Revision:
    if not 0 < len(label.strip()) <= 200:
        raise VkwatchError("A label takes 1 to 200 characters.")
    return replace(revision, build=structs.replace(revision.build, label=label.strip()))


def _expand(source: BuildSource, name: str) -> list[Revision]:
    old, is_range, new = name.partition("..")
    if not is_range:
        return [source.resolve(name)]
    found = source.between(source.resolve(old or "HEAD"), source.resolve(new.removeprefix(".") or "HEAD"))
    if not found:
        raise VkwatchError(f"The range {name} is empty. Write it as OLDER..NEWER.")
    return found
