"""Official releases, from a mirror on loopback."""

import hashlib
import io
import json
import stat
import tarfile
import time
import zipfile
from pathlib import Path

import pytest

from mirror import Mirror, packed
from vkwatch.collectors.builds import open_source
from vkwatch.collectors.builds.choose import choose_revisions
from vkwatch.collectors.builds.official import archives, site
from vkwatch.collectors.builds.source import Origin
from vkwatch.collectors.machine.process import run_process
from vkwatch.data.errors import VkwatchError


@pytest.fixture
def mirror(monkeypatch):
    with Mirror() as mirror:
        monkeypatch.setenv("VKWATCH_RELEASES", mirror.url)
        yield mirror


def add(mirror, *numbers):
    return [mirror.add(number, {"llama-bench": f"#!/bin/sh\necho {number}\n"}) for number in numbers]


def releases():
    return open_source(Origin(releases=True))


def output(name):
    source = releases()
    return run_process([source.prepare(source.resolve(name), "llama-bench").folder / "llama-bench"]).stdout.strip()


def test_each_kind_of_archive_is_downloaded_once_and_runs(mirror):
    paths = add(mirror, 5000, 9000)
    assert [output(name) for name in ("b5000", "b9000", "b5000")] == ["5000", "9000", "5000"]
    assert mirror.downloads() == paths
    assert [path.rpartition("x64")[2] for path in paths] == [".zip", ".tar.gz"]
    assert archives.archive_names(9000, "windows", "x64") == ["llama-b9000-bin-win-vulkan-x64.zip"]


def test_numbers_with_no_release_are_stepped_past(mirror):
    add(mirror, 9000, 9003, 9004, 9007)
    source = releases()
    assert [revision.key for revision in choose_revisions(source, ["b9000..b9007"])] == ["b9003", "b9004", "b9007"]
    assert (source.resolve("b9003^").key, source.enclosing("b9005", 1).key) == ("b9000", "b9007")
    with pytest.raises(VkwatchError, match=r"has no b9005 for .* Try b9004 or b9007"):
        source.resolve("b9005")
    assert not mirror.downloads()


def test_the_latest_is_the_newest_with_an_archive(mirror):
    add(mirror, 9000, 9040, 9070)
    with pytest.raises(VkwatchError, match="Name one"):
        releases().resolve("latest")
    output("b9000")
    assert releases().resolve("latest").key == "b9070"
    add(mirror, 9500)
    mirror.files["/"] = b'<a href="b9000/">b9000/</a> <a href="b9500/">b9500/</a> <a href="b9501/">b9501/</a>'
    assert releases().resolve("latest").key == "b9500"


def test_a_broken_download_resumes(mirror):
    [path] = add(mirror, 9000)
    mirror.cut[path] = 700
    assert output("b9000") == "9000"
    assert [part for method, asked, part in mirror.requests if (method, asked) == ("GET", path)] == [None, "bytes=700-"]


@pytest.mark.parametrize("publisher", ["GitHub", "a mirror"])
def test_a_published_digest_is_verified(mirror, monkeypatch, publisher):
    [path] = add(mirror, 9000)
    digest, genuine = hashlib.sha256(mirror.files[path]).hexdigest(), mirror.files[path]
    if publisher == "GitHub":
        monkeypatch.setattr(site, "ARCHIVES", mirror.url)
        monkeypatch.setattr(site, "API", f"{mirror.url}/api")
        assets = [{"name": "other.zip", "digest": None}, {"name": Path(path).name, "digest": f"sha256:{digest}"}]
        mirror.files["/api/releases/tags/b9000"] = json.dumps({"assets": assets}).encode()
        mirror.files["/api/releases?per_page=10"] = b'[{"tag_name": "v1.2.3"}, {"tag_name": "b9000"}]'
        assert releases().resolve("latest").key == "b9000"
    else:
        mirror.files[f"{path}.sha256"] = f"{digest}  {Path(path).name}\n".encode()
    mirror.add(9000, {"llama-bench": "#!/bin/sh\necho changed\n"})
    with pytest.raises(VkwatchError, match=f"publishes {digest}. Nothing of it was run"):
        output("b9000")
    mirror.files[path] = genuine
    assert output("b9000") == "9000"


def with_link(name, target):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            member = zipfile.ZipInfo("libggml.so")
            member.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(member, target)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            member = tarfile.TarInfo("libggml.so")
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_stays_in_its_folder_and_its_size(tmp_path, monkeypatch, name):
    def unpack(content):
        Path(name).write_bytes(content)
        archives.unpack(Path(name), name, tmp_path / "in/side")

    monkeypatch.setattr(archives, "LARGEST", 1000)
    outside = tmp_path / "in/outside"
    bad = [packed(name, {path: "x"}) for path in ("../outside", "a\\..\\..\\outside", str(outside))]
    bad += [with_link(name, "../outside"), with_link(name, str(outside)), packed(name, {"big": "x" * 1001})]
    for content in (*bad, b"<html>Sign in</html>", packed(name, {"cut": "x" * 900})[:600]):
        with pytest.raises(archives.BadArchive, match="cannot be unpacked"):
            unpack(content)
    assert not outside.exists()
    unpack(with_link(name, "libggml.so.0"))
    assert (tmp_path / "in/side/libggml.so").readlink() == Path("libggml.so.0")


def test_releases_are_fetched_ahead_only_inside_the_block(mirror):
    add(mirror, 9000, 9003, 9006)
    source = releases()
    with source.preparing_ahead(source.between(source.resolve("b9000"), source.resolve("b9003"))[1:2], None) as fetched:
        for _ in range(600):
            time.sleep(0 if fetched else 0.1)
    assert [revision.key for revision in fetched] == ["b9003"]  # in place of b9002, which has none
    assert source.is_cached(fetched[0], "llama-bench")
    assert len(mirror.downloads()) == 1


def test_a_real_release_is_measured_with_no_checkout(mirror, llama_bin, vkwatch):
    linked = run_process(["ldd", llama_bin / "llama-bench"]).stdout.split()
    own = [Path(word) for word in linked if "/bin/../lib/" in word]
    mirror.add(9222, {path.name: path.read_bytes() for path in (llama_bin / "llama-bench", *own)})
    arguments = ["--rev", "b9222", "--test", "tg1", "--repetitions", 1, "--processes", 1, "--json"]
    [row] = [row for row in vkwatch("run", *arguments).json if row["benchmark"] == "llama-bench"]
    assert (row["build_number"], row["value"] > 0) == (9222, True)
    assert "llvmpipe" in row["device"]
