import os
import shutil
import socket
from pathlib import Path

import pytest
from msgspec.structs import replace

from gpus import FULL_BAR, GIB
from vkwatch.collectors.machine import identity, system
from vkwatch.collectors.machine.fingerprint import hardware_name, take_fingerprint
from vkwatch.data.model.hardware import Fingerprint
from vkwatch.data.model.runs import Measurement, Run, Subject
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs

BOX = Fingerprint(cpu="Ryzen 7", cores=8, memory_bytes=31 * GIB, os="Debian", kernel="6.1", gpus=(FULL_BAR,))
PLAIN = hardware_name(BOX)
HOST = {"firmware": ["board-1"], "system": ["install-1"], "network": ["aa:01"]}
OTHER_HOST = {"firmware": ["board-2"], "system": ["install-2"], "network": ["aa:02"]}


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    for name in identity._CI_SERVICES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def start(monkeypatch, tmp_path):
    def start(home, host=HOST, has_results=False, container=False, bare_metal=True, box=BOX):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / home))
        monkeypatch.setattr(system, "host_ids", lambda: host)
        monkeypatch.setattr(system, "ends_with_the_container", lambda folder: container)
        monkeypatch.setattr(system, "is_bare_metal", lambda: bare_metal)
        return identity.identify_machine(box, lambda name: has_results)

    return start


def test_an_installation_keeps_its_name_and_another_has_its_own(start):
    assert start("a").name == start("a", has_results=True).name != start("b").name
    assert start("a").name.startswith(f"{PLAIN}-")


def test_boxes_that_share_a_home_or_an_image_differ(start, tmp_path):
    first = start("a", {"system": ["install-1"], "network": ["aa:01"]})
    assert start("a", OTHER_HOST).name != first.name
    shutil.copytree(tmp_path / "a", tmp_path / "clone")
    assert start("clone", {"system": ["install-1"], "network": ["aa:03"]}).name != first.name


@pytest.mark.parametrize("change", [{"firmware": []}, {"network": []}, {"network": ["aa:01", "bb:07"]}])
def test_a_name_outlasts_sudo_and_another_network_card(start, change):
    assert start("a").name == start("a", HOST | change).name


def test_only_one_box_of_a_home_carries_on_its_history(start):
    assert start("a", has_results=True).name == start("a").name == PLAIN
    assert start("a", OTHER_HOST, has_results=True).name != PLAIN


def test_a_pool_of_ci_runners_is_one_machine(start, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    nights = start("a", bare_metal=False), start("b", OTHER_HOST, bare_metal=False)
    assert [night.full_name for night in nights] == [PLAIN, PLAIN]
    assert start("c").full_name == start("d").full_name != start("e", OTHER_HOST).full_name


def test_a_container_is_its_host(start):
    nights = start("a", container=True), start("b", container=True), start("c", OTHER_HOST, container=True)
    assert {night.name for night in nights} == {PLAIN}
    assert nights[0].full_name == nights[1].full_name != nights[2].full_name
    cards = [replace(BOX, gpus=(replace(FULL_BAR, vendor_id=0x10DE, serial=serial),)) for serial in "xxy"]
    rootless = [start(f"{n}", {}, container=True, box=box).full_name for n, box in enumerate(cards)]
    assert rootless[0] == rootless[1] != rootless[2]


def test_a_home_that_cannot_be_written_gives_a_steady_name(start, tmp_path):
    (tmp_path / "file").touch()
    assert start("file").name == start("file").name == PLAIN


def measure(vkwatch, home, *options):
    env = {"XDG_DATA_HOME": f"{home}/share", "VKWATCH_CACHE": f"{home}/cache", "VKWATCH_DB": f"{home}/store.duckdb"}
    command = "--bench", "command", "--command", "echo 5", "--build", "b9000", "--processes", "1", "--no-confirm"
    [row] = vkwatch("run", *command, "--out", f"{home}.vkw", "--json", *options, env=env).json
    return row["machine"]


def test_identical_boxes_are_two_machines_and_leak_nothing(vkwatch, tmp_path):
    names = {measure(vkwatch, tmp_path / home) for home in "ab"}
    vkwatch("import", "a.vkw", "b.vkw")
    assert {row["machine"] for row in vkwatch("results", "--json").json} == names
    assert len(names) == 2
    private = [socket.gethostname(), *(one for ids in system.host_ids().values() for one in ids)]
    kept = "".join(file.read_text() for file in Path().glob("*/share/vkwatch/machines/*.json"))
    assert not any(one in kept for one in private if len(one) > 8)


def test_a_box_with_results_from_before_tags_keeps_its_name(vkwatch, tmp_path):
    plain, subject = hardware_name(take_fingerprint(os.environ)), Subject(benchmark="command", test="old")
    add_runs(Store("a/store.duckdb"), [Run(machine=plain, measurements=(Measurement(subject=subject, value=1.0),))])
    assert measure(vkwatch, tmp_path / "a") == plain
    assert measure(vkwatch, tmp_path / "a", "--db", "another.duckdb") == plain


def test_two_boxes_with_old_results_part_when_they_meet_in_a_store(vkwatch, tmp_path):
    plain, subject = hardware_name(take_fingerprint(os.environ)), Subject(benchmark="command", test="old")
    for home in "ab":
        old = Run(machine=plain, measurements=(Measurement(subject=subject, value=1.0),))
        add_runs(Store(f"{home}/store.duckdb"), [old])
        assert measure(vkwatch, tmp_path / home) == plain
    vkwatch("import", "a.vkw", "b.vkw", "--db", "both.duckdb")
    second = measure(vkwatch, tmp_path / "b", "--db", "both.duckdb")
    assert {row["machine"] for row in vkwatch("results", "--db", "both.duckdb", "--json").json} == {plain, second}
    assert second != plain
