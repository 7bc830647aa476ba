import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
from streamlit.proto.BackMsg_pb2 import BackMsg
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from factories import make_run
from serving import Server
from vkwatch.data.bundle import append_to_bundle, bundle_bytes
from vkwatch.data.store.database import Store
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.tokens import create_token

TABLE = "| model | test | t/s |\n|---|---|---|\n| llama 1B Q8_0 | tg128 | 50.00 ± 0.10 |\n\nbuild: abcdef1 (5000)\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_what_cannot_be_sent_is_kept_for_the_next_try(vkwatch, tmp_path):
    central, port = Store(tmp_path / "central.duckdb"), free_port()
    token, url = {"VKWATCH_TOKEN": create_token(central, "runner")}, f"http://127.0.0.1:{port}"
    Path("night.md").write_text(TABLE, encoding="utf-8")
    away = vkwatch("upload", "night.md", "--machine", "box", "--url", url, "--retries", "1", env=token, code=2)
    assert "Trying again" in away.stderr
    Path("night.md").unlink()
    with Server("--db", central.path, port=port):
        assert "401" in vkwatch("upload", "--url", url, env={"VKWATCH_TOKEN": "wrong"}, code=2).stderr
        assert vkwatch("upload", "--url", url, "--json", env=token).json["new_runs"] == 1
        assert vkwatch("upload", "--url", url, "--json", env=token).json["runs"] == 0
    assert [(run.machine, run.build.number) for run in load_runs(central)] == [("box", 5000)]


def test_a_bundle_over_the_limit_goes_in_parts(vkwatch, store):
    Path("vkwatch.toml").write_text("[serve]\nmax_unpacked_mib = 1")
    runs = [make_run(5000 + index, note="a long note " * 10_000) for index in range(20)]
    append_to_bundle(Path("large.vkw"), runs)
    with Server() as server:
        vkwatch("upload", "large.vkw", "--url", server.url, env={"VKWATCH_TOKEN": create_token(store, "runner")})
    assert sorted(run.id for run in load_runs(store)) == sorted(run.id for run in runs)


def test_every_acknowledged_run_survives_kills_once(store):
    token, port, done = create_token(store, "fleet"), free_port(), Event()
    acknowledged = []

    def runner(number):
        with httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
            for night in range(200):
                run = make_run(5000 + night, {"pp512": 900.0, "tg128": 50.0}, machine=f"box{number}")
                while not done.is_set():
                    try:
                        client.post(
                            f"http://127.0.0.1:{port}/api/upload", content=bundle_bytes([run])
                        ).raise_for_status()
                        acknowledged.append(run)
                        break
                    except httpx.TransportError:
                        done.wait(0.5)

    def visitor():
        answers, load_page = 0, BackMsg(rerun_script={}).SerializeToString()
        while not done.wait(0.2):
            try:
                with connect(f"ws://127.0.0.1:{port}/_stcore/stream") as page:
                    page.send(load_page)
                    while page.recv(timeout=2):
                        answers += 1
            except (OSError, WebSocketException):
                pass
        return answers

    pauses = random.Random(1)
    with ThreadPoolExecutor(33) as pool:
        clients, pages = [pool.submit(runner, number) for number in range(32)], pool.submit(visitor)
        try:
            for _ in range(4):
                with Server(port=port, stdout=subprocess.DEVNULL):
                    wanted, deadline = len(acknowledged) + 10, time.monotonic() + 120
                    while len(acknowledged) < wanted and time.monotonic() < deadline:
                        time.sleep(0.05)
                    time.sleep(pauses.random())
        finally:
            done.set()
    assert [client.result() for client in clients] == [None] * 32
    assert pages.result() > 0
    stored = list(load_runs(store))
    assert len(acknowledged) >= 40
    assert len({run.id for run in stored}) == len(stored)
    assert all(len(run.measurements) == 2 for run in stored)
    assert [run for run in acknowledged if run not in stored] == []
