"""Where a link leads, in the dashboard or in the static report."""

from collections.abc import Callable, Sequence
from urllib.parse import urlencode

Address = Callable[..., str | None]  # (page, **parameters); None where there is no such page


def live(page: str, /, **parameters: str | Sequence[str] | None) -> str:
    """The address of a dashboard page. It is relative, so that it works behind a proxy."""
    query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
    return ("./" if page == "overview" else page) + (f"?{query}" if query else "")


def nowhere(page: str, /, **parameters: object) -> None:
    """For text with no links."""
