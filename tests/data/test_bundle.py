import io
from contextlib import suppress

import pytest

from factories import make_run
from vkwatch.data.bundle import BundleError, append_to_bundle, bundle_bytes, read_bundle


def readable(data):
    runs = []
    with suppress(BundleError):
        runs.extend(read_bundle(io.BytesIO(data)))
    return runs


def test_wherever_a_kill_tore_a_bundle_adding_to_it_loses_nothing(tmp_path):
    path, old, new = tmp_path / "night.vkw", [make_run(5000 + n) for n in range(4)], make_run(6000)
    whole = bundle_bytes(old[:3]) + bundle_bytes(old[3:])
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        append_to_bundle(path, [new])
        *kept, last = read_bundle(io.BytesIO(path.read_bytes()))
        assert (kept, last) == (old[: len(kept)], new)
        assert len(kept) >= len(readable(whole[:size]))
    assert kept == old


def test_runs_that_were_written_after_a_tear_come_back(tmp_path):
    path, (first, torn, later, new) = tmp_path / "night.vkw", [make_run(5000 + n) for n in range(4)]
    path.write_bytes(bundle_bytes([first]) + bundle_bytes([torn])[:90] + bundle_bytes([later]) + bytes(100))
    append_to_bundle(path, [new])
    assert list(read_bundle(io.BytesIO(path.read_bytes()))) == [first, later, new]


@pytest.mark.parametrize("content", [b"mine", b"\x1f\x8b but no gzip"])
def test_another_file_is_left_alone(tmp_path, content):
    (path := tmp_path / "notes").write_bytes(content)
    with pytest.raises(BundleError, match="not a bundle"):
        append_to_bundle(path, [make_run()])
    assert path.read_bytes() == content
