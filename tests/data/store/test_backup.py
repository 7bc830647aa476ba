import random

import pytest

from factories import make_run
from vkwatch.data.errors import VkwatchError
from vkwatch.data.store.activity import store_version
from vkwatch.data.store.backup import back_up, restore
from vkwatch.data.store.database import Store
from vkwatch.data.store.draft import drafting
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import load_runs
from vkwatch.data.store.tokens import create_token, revoke_token, token_rights

BLOCK = 256 * 1024


def test_a_backup_with_damage_anywhere_is_refused_unless_nothing_was_there(store, tmp_path):
    noise, backup = random.Random(1), tmp_path / "backup.duckdb"
    runs = [make_run(5000 + n, note=noise.randbytes(20_000).hex()) for n in range(20)]
    add_runs(store, runs)
    back_up(store, backup)
    whole, refused = backup.read_bytes(), 0
    places = range(20_000, len(whole), BLOCK)
    for place in places:
        backup.write_bytes(whole[:place] + b"damage" + whole[place + 6 :])
        try:
            restore(store, backup, print)
        except VkwatchError as error:
            assert "nothing was restored" in str(error)
            refused += 1
        assert list(load_runs(store)) == runs
    assert refused > len(places) / 2


def test_a_damaged_store_does_not_replace_its_last_backup_and_can_be_restored(store, tmp_path):
    run, backup, said = make_run(), tmp_path / "backup.duckdb", []
    add_runs(store, [run])
    back_up(store, backup)
    store.path.write_bytes(store.path.read_bytes()[:20_000])
    with pytest.raises(VkwatchError):
        back_up(store, backup)
    restore(store, backup, said.append)
    assert list(load_runs(store)) == [run]
    assert "Revoke them again" in said[0]


def test_revoked_tokens_stay_revoked_whichever_backups_are_restored(store, tmp_path):
    kept = create_token(store, "kept", machines=["box"])
    back_up(store, tmp_path / "before")
    leaked = create_token(store, "leaked")
    back_up(store, tmp_path / "during")
    revoke_token(store, "leaked")
    for name in ("before", "during"):
        restore(store, tmp_path / name, print)
        assert (token_rights(store, kept).machines, token_rights(store, leaked)) == (["box"], None)


def test_pages_can_tell_a_restored_store_from_one_with_as_many_writes(store, tmp_path):
    other = Store(tmp_path / "other.duckdb")
    add_runs(store, [make_run(1)])
    add_runs(other, [make_run(2)])
    seen = store_version(store)
    restore(store, other.path, print)
    assert store_version(store) != seen


def test_a_long_write_does_not_undo_a_restore(store, tmp_path):
    add_runs(store, [make_run(1)])
    back_up(store, tmp_path / "backup")
    with drafting(store) as draft:
        add_runs(draft, [make_run(2)])
        restore(store, tmp_path / "backup", print)
        add_runs(draft, [make_run(3)])
    assert [run.build.number for run in load_runs(store)] == [1, 3]
