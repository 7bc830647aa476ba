"""A real Chromium that reports every request which would leave the server under test."""

import csv
import io
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

PAGES = ("Overview", "Timeline", "Change", "Compare", "Ops", "Memory", "Machines", "Failures", "Import")


@contextmanager
def browsing(origin):
    expect.set_options(timeout=90_000)
    faults = []

    def note_if_outside(address):
        if not address.replace("ws://", "http://").startswith((origin, "data:", "blob:")):
            faults.append(f"requested {address}")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(90_000)
        page.on("request", lambda request: note_if_outside(request.url))
        page.on("websocket", lambda socket: note_if_outside(socket.url))
        # What the server's policy blocks is never requested, and is a fault all the same.
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
        browser.close()
    assert not faults, faults


def ready(page, title):
    """Wait until the page with this title has been drawn, without an error."""
    expect(page.locator("[data-test-script-state=notRunning] .vk h1")).to_contain_text(title)
    expect(page.get_by_test_id("stException")).to_have_count(0)
    return page.get_by_test_id("stMain")


def go_to(page, name):
    page.get_by_test_id("stHeader").get_by_role("link", name=name).click()
    return ready(page, name)


def visit(page, address, title):
    """Open an address as a link in the page does, which is far quicker than loading it. Another server's is loaded."""
    if address.startswith("http") and urlsplit(address).netloc != urlsplit(page.url).netloc:
        page.goto(address)
        return ready(page, title)
    page.evaluate(
        """async (address) => {
          const app = document.querySelector("[data-testid=stApp]");
          const ended = new Promise((done) => new MutationObserver(() => {
            if (app.dataset.testScriptState === "notRunning") done();
          }).observe(app, { attributeFilter: ["data-test-script-state"] }));
          history.pushState({}, "", address);
          dispatchEvent(new PopStateEvent("popstate"));
          await ended;
        }""",
        address,
    )
    return ready(page, title)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    page.locator(".vk h1").click(force=True)


def shared_link(page):
    page.get_by_test_id("stPopoverButton").click()
    link = page.get_by_test_id("stPopoverBody").locator("code").inner_text()
    page.keyboard.press("Escape")
    return link


def download_csv(page):
    # The button is drawn last, and until then the one on screen belongs to a run that is over.
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
    expect(page.locator("[data-stale=true]")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").first.click()
    return list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text(encoding="utf-8"))))
