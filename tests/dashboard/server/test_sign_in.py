from pathlib import Path

import httpx
from playwright.sync_api import expect

from browsing import browsing, ready
from factories import make_run
from serving import Server
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.tokens import create_token, revoke_token


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_signing_out_or_revoking_ends_every_open_page(store):
    Path("vkwatch.toml").write_text("[serve]\nprivate = true")
    add_runs(store, [make_run()])
    token = create_token(store, "ann", maintainer=True)
    with Server() as server, browsing(server.url) as page, httpx.Client(base_url=server.url) as elsewhere:
        elsewhere.post("/sign-in", data={"token": token})
        page.goto(f"{server.url}/machines?machine=box")
        sign_in(page, token)
        ready(page, "Machines")  # the link that one came by
        cookie = {"Cookie": "; ".join(f"{one['name']}={one['value']}" for one in page.context.cookies())}
        page.request.get(f"{server.url}/sign-out")  # as another tab would
        expect(page.get_by_label("Token")).to_be_visible()
        assert httpx.get(f"{server.url}/api/runs", headers=cookie).status_code == 401
        assert elsewhere.get("/api/runs").status_code == 200

        sign_in(page, token)
        ready(page, "Overview")
        revoke_token(store, "ann")
        expect(page.get_by_label("Token")).to_be_visible()
        assert elsewhere.get("/api/runs").status_code == 401

        form = {"token": create_token(store, "bo", maintainer=True)}
        for onward in ("/change?id=r1", "//example.org", "/\\example.org", "/\t/example.org", "https://example.org"):
            answer = elsewhere.post("/sign-in", params={"next": onward}, data=form)
            assert answer.headers["location"] == (onward if "change" in onward else "/")
