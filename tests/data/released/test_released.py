"""What a release stored opens whole.

Each folder here was written by the release that it is named for, from simulated runs, and is never edited:
a store, its export as a bundle, a table that was imported into it, and what that release printed of it.
"""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from vkwatch.data.store.bisections import list_bisections
from vkwatch.data.store.queries import list_series
from vkwatch.data.store.tokens import token_rights

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/store.duckdb.gz"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    results = json.loads(gzip.decompress((release / "results.json.gz").read_bytes()))
    return json.loads((release / "expected.json").read_text()) | {"results": results}


@pytest.fixture
def old_store(release, store):
    store.path.write_bytes(gzip.decompress((release / "store.duckdb.gz").read_bytes()))
    return store


def as_in(old_rows, new_rows):
    """The new rows without the fields that were added since."""
    return [{field: row[field] for field in old_rows[0]} for row in new_rows]


def test_there_is_a_release_to_test():
    assert RELEASES


def test_a_store_keeps_its_results_and_series(old_store, expected, vkwatch):
    assert as_in(expected["results"], vkwatch("results", "--json").json) == expected["results"]
    assert sorted(series.id for series in list_series(old_store).values()) == expected["series"]


@pytest.mark.parametrize("options", [(), ("--afresh",)])
def test_a_store_keeps_its_changes_with_their_ids_and_triage(old_store, expected, vkwatch, options):
    found = as_in(expected["changes"], vkwatch("changes", "--json", *options).json)
    assert {change["id"]: change for change in found} == {change["id"]: change for change in expected["changes"]}


def test_a_store_keeps_its_bisections_and_tokens(old_store, expected, vkwatch):
    assert json.loads(msgspec.json.encode(list_bisections(old_store))) == expected["bisections"]
    assert token_rights(old_store, expected["tokens"]["runner"]).maintainer
    assert not token_rights(old_store, expected["tokens"]["retired"])
    listed = {token["name"]: token["runs"] for token in vkwatch("token", "list", "--json").json}
    assert listed == {"retired": 0, "runner": 32}


def test_a_store_gains_nothing_from_what_it_already_holds(old_store, release, expected, vkwatch):
    vkwatch("import", release / "table.md", release / "runs.vkw")
    assert len(vkwatch("results", "--json").json) == len(expected["results"])


def test_a_bundle_gives_the_same_results_in_a_new_store(release, expected, vkwatch):
    def by_run(rows):
        return {(row["run"], row["test"]): row for row in rows}

    vkwatch("import", release / "runs.vkw")
    assert by_run(as_in(expected["results"], vkwatch("results", "--json").json)) == by_run(expected["results"])
