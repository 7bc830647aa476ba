"""The overview and the changes as a static site, from the dashboard's own sections and figures."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection
from ...data.model.changes import Change
from ...data.model.record import to_json
from ...data.store.bisections import list_bisections
from ...data.store.database import Store
from ...jobs.changes.current import current_changes
from ..components import evidence, names, news, overview
from ..components.grid import WINDOW, grid_rows, grid_table
from ..components.labels import machine_remarks
from ..components.markup import heading, join, muted, side_by_side, tag
from ..components.snapshot import Snapshot, take_snapshot
from ..components.spreadsheet import csv_text
from ..figures.style import CONFIG

_HERE = Path(__file__).parent
_SHARED = _HERE.parent / "components"
_GENERATOR_TAG = b'<meta name="generator" content="vkwatch">'
_CHANGE_PAGE = "change-{}.html"
_ON_THE_OVERVIEW = 12
_CHANGES_TO_A_SCAN = 25


def write_site(store: Store, folder: Path) -> Path:
    """Replace an earlier report, and nothing else. Gives the first page."""
    index, listing = folder / "index.html", folder / "changes.html"
    for page in (index, listing):
        if page.exists() and _GENERATOR_TAG not in page.read_bytes():
            raise VkwatchError(f"{page} is not from an earlier report. Choose another folder with --out.")
    changes, snapshot, bisections = current_changes(store), take_snapshot(store), list_bisections(store)
    assets = folder / "vkwatch"
    assets.mkdir(parents=True, exist_ok=True)
    for path in (_SHARED / "style.css", _SHARED / "logo.svg", _HERE / "report.js"):
        shutil.copyfile(path, assets / path.name)
    (assets / "plotly.min.js").write_text(get_plotlyjs(), encoding="utf-8")
    (folder / "changes.csv").write_text(csv_text(evidence.CSV_HEADER, evidence.csv_rows(changes)), "utf-8", newline="")

    _write(index, "Overview", _overview(snapshot, changes))
    cards = overview.change_list(snapshot, changes, _address)
    _write(listing, "Changes", tag("p", muted(overview.summary(snapshot, changes))) + cards)
    pages = {folder / _CHANGE_PAGE.format(change.id): change for change in changes}
    for number, (page, change) in enumerate(pages.items()):
        if number % _CHANGES_TO_A_SCAN == 0:
            ahead = changes[number : number + _CHANGES_TO_A_SCAN]
            snapshot.histories([key for each in ahead for panel in evidence.panels(snapshot, each) for key in panel])
        _write(page, change.headline, _change(snapshot, change, evidence.bisection_of(change, bisections)))
    for page in set(folder.glob(_CHANGE_PAGE.format("*"))) - pages.keys():
        if _GENERATOR_TAG in page.read_bytes():
            page.unlink()
    return index


def _address(page: str, /, id: str | None = None, **_: object) -> str | None:
    if page != "change":
        return None
    return _CHANGE_PAGE.format(id) if id else "changes.html"


def _write(path: Path, title: str, body: Markup) -> None:
    frame = Markup((_HERE / "page.html").read_text(encoding="utf-8"))
    path.write_text(frame.format(title=title, body=body, written=names.timestamp(datetime.now(UTC))), encoding="utf-8")


def _overview(snapshot: Snapshot, changes: Sequence[Change]) -> Markup:
    rows = grid_rows(snapshot, None)
    title = heading("Speed against a baseline", f"each series' newest build against up to {WINDOW} builds earlier")
    grid = title + grid_table(snapshot, rows, _address) if rows else None
    headlines = overview.headlines(snapshot, changes, _ON_THE_OVERVIEW, _address)
    summary = muted(overview.summary(snapshot, changes))
    return join(summary, headlines, grid, machine_remarks(snapshot, snapshot.machines))


def _change(snapshot: Snapshot, change: Change, bisection: Bisection | None) -> Markup:
    step = evidence.next_step(snapshot, change)
    charts = join(*(title + _chart(figure, title) for title, figure in evidence.charts(snapshot, change, _address)))
    aside = join(
        bisection and evidence.bisection_report(bisection, change.shifts[0].series),
        step and step.title + tag("pre", step.command, class_="command"),
        evidence.commits(snapshot, change),
        evidence.environment(change),
        news.history(change),
    )
    return join(
        tag("p", evidence.status(change)),
        side_by_side(
            join(evidence.findings(snapshot, change), evidence.time_breakdown(snapshot, change, _address), charts),
            aside,
        ),
        evidence.affected_series(snapshot, change, _address),
        evidence.REPORT_HEADING,
        tag("pre", evidence.markdown(snapshot, change, bisection), class_="command"),
        tag("script", src="vkwatch/plotly.min.js"),
        tag("script", src="vkwatch/report.js"),
    )


def _chart(figure: go.Figure, title: Markup) -> Markup:
    about = {"data-figure": to_json(figure.to_plotly_json() | {"config": CONFIG}), "aria-label": title.striptags()}
    return tag("div", class_="chart", role="img", **about)
