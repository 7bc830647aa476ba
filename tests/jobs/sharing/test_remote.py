import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest

from vkwatch.data.errors import VkwatchError
from vkwatch.jobs.sharing.http import Refused, Unavailable
from vkwatch.jobs.sharing.remote import Remote


@pytest.fixture
def server(clock):
    """A server on loopback that gives the answers in a list: (status, body, headers)."""
    answers, paths = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            status, body, headers = answers.pop(0)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}"
        yield SimpleNamespace(answers=answers, paths=paths, url=url, remote=Remote(url, print, retries=2))
        http.shutdown()


def test_a_list_is_read_page_by_page_through_temporary_errors(server, clock):
    server.answers += [(200, [1, 2], {}), (429, {"error": "Slow down."}, {"Retry-After": "7"}), (200, [3], {})]
    assert list(server.remote.items("/runs", int, page_size=2)) == [1, 2, 3]
    assert server.paths == [f"/api/runs?limit=2&offset={offset}" for offset in (0, 2, 2)]
    assert 7 <= sum(clock.slept) <= 8


def test_retries_end_with_the_servers_reason(server):
    server.answers += [(507, {"error": "The disk is full."}, {})] * 3
    with pytest.raises(Unavailable, match="507: The disk is full"):
        server.remote.request("GET", "/runs", list)
    assert not server.answers


def test_a_redirect_is_not_followed_and_a_sign_in_page_is_no_answer(server):
    server.answers += [(302, "", {"Location": f"{server.url}/sign-in"}), (200, "Please sign in", {})]
    with pytest.raises(Refused, match="has moved"):
        server.remote.request("GET", "/runs", list)
    with pytest.raises(VkwatchError, match="Check the address"):
        server.remote.request("GET", "/runs", list)
    assert server.paths == ["/api/runs"] * 2


def test_a_server_that_takes_the_connection_and_hangs_is_named_and_given_up(clock, monkeypatch):
    monkeypatch.setattr("vkwatch.jobs.sharing.remote._TIMEOUT", httpx.Timeout(0.2, connect=60))
    monkeypatch.setattr("vkwatch.jobs.sharing.remote._HEALTH_SECONDS", 0.2)
    said = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        remote = Remote(f"http://127.0.0.1:{silent.getsockname()[1]}", said.append, retries=50)
        with pytest.raises(Unavailable, match=r"has not answered in 0\.2 s"):
            remote.request("POST", "/upload", dict, content=b"runs")
    assert len(said) == 1
