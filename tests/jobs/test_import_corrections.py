import pytest

from pastes import banner, piped, reading, table
from vkwatch.collectors.readers.options import Options
from vkwatch.data.errors import VkwatchError
from vkwatch.data.store.imports import list_imports, undo_import
from vkwatch.data.store.ingest import Added
from vkwatch.data.store.queries import load_runs
from vkwatch.jobs.changes.current import current_changes
from vkwatch.jobs.import_ import store_reading
from vkwatch.jobs.import_corrections import correct_import

DROP = banner() + table(tg=50.12, build=5000) + table(tg=15.34, build=5001)


def imported(store, text, **options):
    whole = reading(text, **options)
    store_reading(store, whole)
    return whole.id


def test_an_import_is_listed_corrected_and_undone_from_the_command_line(vkwatch):
    vkwatch("import", "-", input="Nothing here.", code=2)
    assert vkwatch("import", "--list").stdout == "No imports yet.\n"
    id = vkwatch("import", "-", "--build", "typo", "--json", input=banner() + table()).json["id"]
    assert f"{id}" in vkwatch("import", "--list").stdout
    vkwatch("import", "--correct", id, "--build", "b5000", "--machine", "desk", "--policy", "prefer-host")
    assert {(row["machine"], row["build"], row["policy"]) for row in vkwatch("results", "--json").json} == {
        ("desk", "b5000", "prefer-host")
    }
    [listed] = vkwatch("import", "--list", "--json").json
    assert (listed["id"], listed["runs"], listed["options"]["build"]) == (id, 1, "b5000")
    assert "stand alone" in vkwatch("import", "--undo", id, "--build", "b1", code=2).stderr
    assert vkwatch("import", "--undo", id).stdout == "Removed 1 run.\n"
    assert vkwatch("results", "--json").json == []
    assert "No import has the id" in vkwatch("import", "--undo", id, code=2).stderr


def test_undoing_brings_back_what_an_import_replaced(store):
    first = imported(store, table(tg=None))
    before = list(load_runs(store))
    assert undo_import(store, imported(store, table(build=5000))) == (1, 1)
    assert list(load_runs(store)) == before
    assert [found.id for found in list_imports(store)] == [first]


def test_a_correction_maps_labels_and_outlasts_another_import_of_the_file(store):
    text = piped(("test", "master t/s", "patch t/s"), ("tg16", "15.0", "50.0"))
    id = imported(store, text)
    with pytest.raises(VkwatchError, match="'master', 'patch'"):
        correct_import(store, id, Options(labels={"pach": "b1"}))
    labels = {"master": "b4677", "patch": "b4678"}
    assert correct_import(store, id, Options(labels=labels, device="RX 560", driver="RADV", model="a.gguf")) == 2
    assert store_reading(store, reading(text)) == Added(0, 0)
    subjects = [(run.build.name, run.measurements[0].subject) for run in load_runs(store)]
    assert [(build, s.device.name, s.device.driver, s.model.file) for build, s in subjects] == [
        (build, "RX 560", "RADV", "a.gguf") for build in labels.values()
    ]


def test_a_correction_never_makes_several_builds_one(store):
    with pytest.raises(VkwatchError, match="changes nothing"):
        correct_import(store, imported(store, DROP), Options(build="b4000"))


@pytest.mark.parametrize(
    "options", [{"machine": "desk"}, {"policy": "prefer-host"}, {"model": "a.gguf"}, {"device": "Other 5"}]
)
def test_copies_of_one_paste_never_confirm_each_other(store, options):
    def found():
        return [(change.state, len(change.shifts)) for change in current_changes(store) if change.kind == "regression"]

    imported(store, DROP)
    once = found()
    assert once == [("suspected", 1)]
    second = imported(store, DROP, **options)
    assert found() == once
    undo_import(store, second)
    assert found() == once


def test_round_figures_that_are_equal_by_chance_are_no_copies(store):
    added = [store_reading(store, reading(table(900, 50), build=build)) for build in ("b5000", "b5001")]
    assert added == [Added(1, 2)] * 2
