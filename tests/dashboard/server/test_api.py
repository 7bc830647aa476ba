import gzip
import resource
import socket
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from alerting import drop
from factories import GPU, make_run, subject
from github_stand_in import GitHubStandIn
from serving import Server
from vkwatch.data.bundle import append_to_bundle, bundle_bytes
from vkwatch.data.model.runs import Measurement
from vkwatch.data.store.draft import drafting
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_series, load_runs
from vkwatch.data.store.tokens import create_token

HEADER = b'{"format":"vkwatch-bundle","version":1}\n'


def post(server, body, token, **headers):
    return httpx.post(
        f"{server.url}/api/upload", content=body, headers={"Authorization": f"Bearer {token}", **headers}, timeout=60
    )


def test_uploads_are_tied_to_a_token_that_can_be_revoked_and_forgotten(vkwatch, store):
    good, bad = (vkwatch("token", "create", name).stdout.strip() for name in ("good", "bad"))
    assert good.encode() not in store.path.read_bytes()
    kept, body = make_run(), bundle_bytes([make_run(5001, machine="liar")])
    with Server() as server:
        assert post(server, body, "vkw_wrong").status_code == 401
        assert post(server, bundle_bytes([kept]), good).json()["new_runs"] == 1
        assert [post(server, body, bad).json()["new_runs"] for _ in range(2)] == [1, 0]
        vkwatch("token", "revoke", "bad")
        assert post(server, body, bad).status_code == 401
        assert "--yes" in vkwatch("forget", "--token", "bad", input="", code=2).stderr
        vkwatch("forget", "--token", "bad", "--yes")
        [series] = httpx.get(f"{server.url}/api/series").json()
        points = httpx.get(f"{server.url}/api/series/{series['id']}").json()["points"]
        assert [(point["build"], point["value"]) for point in points] == [("b5000", 50.0)]
        assert [run["id"] for run in httpx.get(f"{server.url}/api/runs?machine=box").json()] == [kept.id]
        assert httpx.get(f"{server.url}/api/changes", timeout=120).json() == []
    assert [(t["name"], t["runs"]) for t in vkwatch("token", "list", "--json").json] == [("bad", 0), ("good", 1)]


def test_bad_requests_get_a_reason_and_store_nothing(store):
    Path("vkwatch.toml").write_text("[serve]\nmax_upload_mib = 1\nmax_unpacked_mib = 1\nrequests_per_minute = 20")
    token, whole = create_token(store, "runner"), bundle_bytes([make_run()])
    line = gzip.decompress(whole).removeprefix(HEADER)
    cases = [
        (b"", 400, "not a vkwatch bundle"),
        (b"plain text", 400, "not a whole vkwatch bundle"),
        (whole[:-9], 400, "not a whole vkwatch bundle"),
        (gzip.compress(HEADER.replace(b"1", b"2") + line), 400, "version 2 is newer"),
        (gzip.compress(HEADER + line + line.replace(b"50.0", b'"fast"')), 400, "line 3: Expected `float | null`"),
        (gzip.compress(HEADER + line.replace(b"50.0", b"null")), 400, "has a failure exactly when"),
        (
            gzip.compress(HEADER + line.replace(b"50.0", b'1,"extra":{"a":' + b"[" * 500 + b"]" * 500 + b"}")),
            400,
            "nest",
        ),
        (gzip.compress(HEADER + b'{"x":' + b"[" * 100_000), 400, "line 2"),
        (gzip.compress(HEADER + line * 5000), 413, "unpacks to more than"),
        (b"x" * (2**20 + 1), 413, "limit of 1 MiB"),
    ]
    with Server() as server:
        for body, status, reason in cases:
            response = post(server, body, token)
            assert (response.status_code, reason in response.json()["error"]) == (status, True), response.text
        assert "limit" in httpx.get(f"{server.url}/api/runs?limit=x").json()["error"]
        assert httpx.get(f"{server.url}/api/series/none").status_code == 404
        answers = [httpx.get(f"{server.url}/api/series") for _ in range(9)]
        assert [answer.status_code for answer in answers] == [200] * 8 + [429]
        assert int(answers[-1].headers["retry-after"]) <= 60
        assert "Traceback" not in server.log
    assert list(load_runs(store)) == []


def test_by_default_only_this_machine_and_this_site_get_in(store):
    token = create_token(store, "runner")
    with Server() as server:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", server.port))
        for path in ("/", "/api/series"):
            assert httpx.get(server.url + path, headers={"Host": "rebound.example"}).status_code == 400
        assert post(server, bundle_bytes([make_run()]), token, Origin="http://other.example").status_code == 403
        stream = f"ws://127.0.0.1:{server.port}/_stcore/stream"
        with connect(stream, origin=server.url):
            pass
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            with pytest.raises(InvalidStatus), connect(stream, origin=origin):
                pass


def test_private_reading_needs_a_sign_in(store):
    Path("vkwatch.toml").write_text("[serve]\nprivate = true")
    token = create_token(store, "reader", maintainer=True)
    with Server() as server, httpx.Client(base_url=server.url) as browser:
        assert browser.get("/").headers["location"] == "/sign-in"
        assert browser.get("/api/runs").status_code == 401
        with pytest.raises(InvalidStatus), connect(f"ws://127.0.0.1:{server.port}/_stcore/stream"):
            pass
        assert browser.post("/sign-in", data={"token": "wrong"}).status_code == 401
        assert browser.post("/sign-in", data={"token": token}).status_code == 303
        assert [browser.get(path).status_code for path in ("/", "/api/runs")] == [200, 200]
        assert browser.post("/api/upload", content=bundle_bytes([make_run()])).status_code == 401


def test_a_store_that_cannot_grow_fails_the_upload_and_stays_whole(store):
    token, first = create_token(store, "runner"), make_run()
    add_runs(store, [first])
    large = bundle_bytes([make_run(note=f"{index}" * 100_000) for index in range(100)])
    with Server() as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (store.path.stat().st_size, resource.RLIM_INFINITY))
        refused = post(server, large, token)
        assert refused.status_code in (503, 507)
        assert str(store.path) not in refused.text
        assert list(load_runs(store)) == [first]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert post(server, large, token).json()["new_runs"] == 100


def test_backup_and_restore_while_serving(vkwatch, store):
    token, first = create_token(store, "runner"), make_run()
    with Server() as server:
        post(server, bundle_bytes([first]), token)
        vkwatch("backup", "copy.duckdb")
        post(server, bundle_bytes([make_run(5001)]), token)
        Path("junk").write_text("junk")
        assert "not a backup" in vkwatch("restore", "junk", code=2).stderr
        assert len(httpx.get(f"{server.url}/api/runs").json()) == 2
        vkwatch("restore", "copy.duckdb")
        assert [run["id"] for run in httpx.get(f"{server.url}/api/runs").json()] == [first.id]
    [replaced] = store.path.parent.glob("*.before-*")
    assert len(vkwatch("results", "--json", "--db", replaced).json) == 2


def test_a_runners_token_only_uploads_and_only_as_its_machines(vkwatch, store):
    Path("vkwatch.toml").write_text("[serve]\nprivate = true")
    token = vkwatch("token", "create", "runner", "--machine", "box", "--machine", "box2").stdout.strip()
    drop(store, machine="secret")
    own = make_run()
    append_to_bundle(Path("other.vkw"), [make_run(machine="secret")])
    append_to_bundle(Path("own.vkw"), [own])
    with Server() as server, httpx.Client(base_url=server.url, timeout=120) as runner:
        for name in ("other.vkw", "own.vkw"):  # the refused bundle stays, and does not hold up the next
            sent = vkwatch("upload", name, "--url", server.url, env={"VKWATCH_TOKEN": token}, code=2)
            assert "uploads only as box or box2, not as secret" in sent.stderr
        assert "runner's token" in runner.post("/sign-in", data={"token": token}).text
        assert runner.get("/api/runs", headers={"Cookie": f"vkwatch_token={token}"}).status_code == 401
        runner.headers["Authorization"] = f"Bearer {token}"
        assert [runner.get(path).status_code for path in ("/", "/api/series")] == [303, 403]
        assert [run["id"] for run in runner.get("/api/runs").json()] == [own.id]
        assert runner.get("/api/changes").json() == runner.get("/api/bisections").json() == []
        with GitHubStandIn() as github:  # or it would take the runner's part for the whole, and say that all is well
            refused = vkwatch("alert", "--url", server.url, env=github.env | {"VKWATCH_TOKEN": token}, code=2)
        assert "maintainer's token" in refused.stderr
    assert "upload as box or box2" in vkwatch("token", "list").stdout


def test_ops_are_listed_only_when_asked_for_and_an_old_id_leads_to_its_series(store):
    add_runs(store, [make_run(4999, device=replace(GPU, driver=None))])
    [old] = list_series(store).values()
    op = Measurement(subject=subject(benchmark="profile", unit="us", better="lower", op="GLU", calls=1), value=9.0)
    add_runs(store, [make_run(), replace(make_run(), measurements=(op,))])
    with Server() as server:
        lists = [
            httpx.get(f"{server.url}/api/series{query}").json() for query in ("", "?benchmark=profile", "?ops=true")
        ]
        followed = httpx.get(f"{server.url}/api/series/{old.id}").json()
    assert old.id != followed["id"] == lists[0][0]["id"]
    assert [point["build"] for point in followed["points"]] == ["b4999", "b5000"]
    assert [[series.get("op") for series in found] for found in lists] == [[None], ["GLU"], [None, "GLU"]]


def test_streamlits_own_settings_cannot_open_the_server(store):
    Path(".streamlit").mkdir()
    Path(".streamlit/config.toml").write_text("[server]\nbaseUrlPath = 'x'\n[browser]\ngatherUsageStats = true")
    with Server() as server, connect(f"ws://127.0.0.1:{server.port}/_stcore/stream") as page:
        page.send(BackMsg(rerun_script={}).SerializeToString())
        session = ForwardMsg.FromString(page.recv(timeout=120)).new_session
    assert session.config.gather_usage_stats is False
    assert session.custom_theme.light.primary_color == "#1769aa"


def test_the_api_answers_in_the_middle_of_an_import_even_after_an_upload(store):
    token = create_token(drop(store), "runner")
    with Server() as server, httpx.Client(base_url=f"{server.url}/api", timeout=120) as client:
        before = client.get("/changes").json()
        with drafting(store) as draft:
            add_runs(draft, [make_run(machine="first part")])
            assert post(server, bundle_bytes([make_run(machine="runner")]), token).json()["new_runs"] == 1
            with draft.transaction():
                drop(draft, 300, machine="second part")
                assert client.get("/changes").json() == before
                assert len(client.get("/series").json()) == 3
        assert len(client.get("/changes").json()) == 2
