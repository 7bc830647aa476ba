"""`vkwatch report`."""

import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from browsing import browsing
from factories import make_run
from fleet import ASSERTION, fleet_runs
from vkwatch.data.model.hardware import Device
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs

DROP = "tg128 3.4x slower on Test GPU 560"
SOURCE = "https://example.org/pull/1#issuecomment-2"
HOSTILE = '</script><img id="made" src="x"> @someone | {title}'


def hostile_drop():
    speeds = enumerate([50.0, 50.2, 49.9, 50.1, 50.0, 10.0, 10.1, 10.0])
    named = {"device": Device(name=HOSTILE), "policy": HOSTILE, "note": HOSTILE, "simulated": True}
    named["source"] = SOURCE
    return [make_run(1000 + index, {"tg128": speed}, **named) for index, speed in speeds]


def test_the_site_works_from_disk_with_names_as_text(store, vkwatch):
    add_runs(store, fleet_runs() + hostile_drop())
    vkwatch("report")
    site = Path("vkwatch-report").resolve()
    with browsing(site.as_uri()) as page:
        page.goto((site / "index.html").as_uri())
        for text in (ASSERTION.signature, "Last ran 5 days ago", HOSTILE, "simulated"):
            expect(page.locator("body")).to_contain_text(text)
        page.get_by_role("link", name=DROP).click()
        expect(page.locator(".legendtext")).to_have_text(["default", "device-local"])
        expect(page.locator("body")).to_contain_text("vkwatch bisect ")
        page.get_by_role("link", name="Changes").click()
        page.get_by_role("link", name="@someone").click()
        expect(page.locator(".legendtext")).to_have_text([HOSTILE])
        expect(page.locator("#made, .modebar-btn")).to_have_count(0)
    assert DROP in (site / "changes.csv").read_text(encoding="utf-8")


def test_a_report_replaces_an_earlier_one_and_nothing_else(store, vkwatch):
    add_runs(store, hostile_drop())
    vkwatch("report", "--out", "site")
    mine = Path("site/change-log.html")
    mine.write_text("mine")
    vkwatch("report", "--out", "site", "--db", "empty.duckdb", code=2)
    add_runs(Store("empty.duckdb"), [])
    vkwatch("report", "--out", "site", "--db", "empty.duckdb")
    assert list(Path("site").glob("change-*")) == [mine]
    assert "No history to judge yet" in Path("site/index.html").read_text(encoding="utf-8")
    Path("site/index.html").write_text("mine")
    assert "not from an earlier report" in vkwatch("report", "--out", "site", code=2).stderr
    assert Path("site/index.html").read_text() == "mine"


def test_markdown_has_the_changes_the_grid_and_the_notes(store, vkwatch):
    add_runs(store, fleet_runs() + hostile_drop())
    text = vkwatch("report", "--markdown").stdout
    assert all(part in text for part in (DROP, "%, 14.79 t/s", "## Stale machines", "simulated", "Note: "))
    assert f"Source: <{SOURCE}>" in text
    assert "@someone" not in text and "<img" not in text.replace("\\<", "")
    vkwatch("report", "--out", "reports/today.md")
    assert Path("reports/today.md").read_text(encoding="utf-8") == text


def test_the_report_does_not_load_streamlit():
    code = "import sys; from vkwatch.dashboard.report import markdown, site; sys.exit('streamlit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
