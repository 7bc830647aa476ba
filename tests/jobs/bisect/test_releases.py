"""The reporter's one command, against a mirror on loopback, and the commands that others paste."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from histories import changes_after, runs_of
from mirror import Mirror
from played_bench import played_bench
from tiny_project import Project
from vkwatch.cli.options.workload import parse_seconds
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Policy
from vkwatch.jobs.bisect.command import bisect_command
from vkwatch.jobs.changes.current import current_changes

QUICK = ["--test", "pp512", "--no-workarounds", "--json"]


@pytest.fixture
def mirror(monkeypatch):
    with Mirror() as mirror:
        monkeypatch.setenv("VKWATCH_RELEASES", mirror.url)
        yield mirror


def publish(mirror, numbers, culprit, **slow):
    for number in numbers:
        mirror.add(number, {"llama-bench": played_bench(**slow if number >= culprit else {})})


def elsewhere(tmp_path):
    return {"VKWATCH_DB": str(tmp_path / "other.duckdb"), "VKWATCH_CACHE": str(tmp_path / "other")}


def test_one_command_in_any_folder_names_the_release_and_leaves_a_bundle(mirror, vkwatch, tmp_path):
    numbers = [number for number in range(7290, 7331) if number % 3 and not 7300 < number < 7309]
    publish(mirror, numbers, culprit=7304, glu=350)

    process = vkwatch("bisect", "--good", "b7293", "--bad", "b7330", *QUICK)

    result = process.json
    assert "b7293 has no release for this system, so b7292 takes its place." in process.stderr
    assert (result["first_bad"], result["last_good"]) == ("b7309", "b7300")
    assert result["candidates"] == [f"b{number}" for number in range(7301, 7310)]
    assert result["headline"].startswith("First bad release: b7309, which adds 9 commits, confidence")
    for part in (
        "/compare/b7300...b7309",
        "GLU +250.0%",
        "vkwatch bisect --good b7300 --bad b7309 --model random:tiny",
    ):
        assert part in result["markdown"].replace("\\", "")
    assert len(mirror.downloads()) == len(set(mirror.downloads())) < len(numbers)
    assert not [row for row in vkwatch("results", "--json").json if row["failure"]], "a gap is no failure"

    assert Path(result["bundle"]).stat().st_size < 50_000
    vkwatch("import", result["bundle"], env=elsewhere(tmp_path))
    changes = vkwatch("changes", "--json", env=elsewhere(tmp_path)).json
    assert {(change["from"]["build_number"], change["to"]["build_number"]) for change in changes} == {(7300, 7309)}


def test_releases_narrow_a_checkout_which_then_names_the_commit(mirror, vkwatch, tmp_path):
    project = Project(tmp_path / "project")
    commits = [project.commit({"bench": played_bench(outside=600 if n >= 9 else 300) + f"# {n}"}) for n in range(1, 17)]
    publish(mirror, (2, 5, 8, 11, 14), culprit=9, outside=600)
    build = ["--repo", project.root, "--build-command", "install bench llama-bench", "--releases"]
    result = vkwatch("bisect", *build, "--good", "b1", *QUICK).json
    assert result["first_bad"] == commits[8]


def test_a_budget_ends_with_what_is_known_and_the_same_command_goes_on(mirror, vkwatch):
    publish(mirror, range(9000, 9004), culprit=9002, outside=600)
    command = ["bisect", "--releases", "--good", "b9000", "--bad", "b9003", *QUICK]
    stopped = vkwatch(*command, "--budget", "0s").json
    assert (stopped["state"], stopped["first_bad"], stopped["runs"]) == ("stopped", None, 1)
    assert stopped["headline"].startswith("Out of time after 1 run.")
    finished = vkwatch(*command).json
    assert (finished["id"], finished["state"], finished["first_bad"]) == (stopped["id"], "finished", "b9002")


def test_a_time_as_people_write_it():
    assert [*map(parse_seconds, ("90", "90s", "20 min", "1.5h", "1h30m", "2 Hours"))] == [
        90,
        90,
        1200,
        5400,
        5400,
        7200,
    ]
    for text in ("", "-1", "soon", "5 days", "1e9"):
        with pytest.raises(VkwatchError, match="not a time"):
            parse_seconds(text)


def test_the_offered_command_works_as_pasted_on_a_machine_with_no_store_or_settings(mirror, vkwatch, store, tmp_path):
    only_with_the_policy = played_bench(glu='(900 if os.environ.get("KNOB") == "a b" and flag("-ub") == "64" else 100)')
    for number in range(9000, 9009):
        script = only_with_the_policy if number >= 9006 else played_bench()
        mirror.add(number, {"llama-bench": script})
    Path("vkwatch.toml").write_text('[policies.mine]\nvariables = ["KNOB=a b"]\n')
    revisions = ["--rev", "b9000,b9002,b9004,b9008"]
    vkwatch("run", *revisions, "--policy", "mine", "--model", "slice:tiny", "--test", "pp512", "--", "-ub", 64)
    [change] = (change for change in current_changes(store) if not change.shifts[0].series.op)

    command = bisect_command(store, change)

    (folder := tmp_path / "elsewhere").mkdir()
    env = os.environ | elsewhere(tmp_path)
    pasted = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert pasted.stdout.startswith("First bad commit: b9006"), command + pasted.stderr


def test_the_offered_command_has_1_for_a_switch_that_was_stored_as_0(store):
    policy = Policy("mine", {"GGML_VK_DISABLE_FUSION": "0", "KNOB": "0"})
    [change] = changes_after(store, [replace(run, policy=policy) for run in runs_of([50, 50, 50, 25, 25], first=9000)])
    assert " --policy mine:GGML_VK_DISABLE_FUSION=1,KNOB=0 " in bisect_command(store, change)


def pasted(result, after):
    return shlex.split(result["markdown"].partition(f"{after}\n")[2].splitlines()[0])[1:]


def test_the_reports_commands_name_releases_and_the_whole_kernel(mirror, vkwatch):
    for number in (9000, 9001, 9004, 9005):
        small = {"MUL_MAT q4_K m=64 n=512 k=4096": 350 if number > 9002 else 100}
        mirror.add(number, {"llama-bench": played_bench(more=small, fields={"build_commit": f"abc{number}00"})})
    result = vkwatch("bisect", "--good", "b9000", "--bad", "b9005", *QUICK).json
    assert pasted(result, "without that model's file")[:3] == ["compare", "b9001", "b9004"]
    assert pasted(result, "this finds the commit")[-2:] == ["--op", "MUL_MAT q4_K"]


def test_a_maintainer_carries_on_with_the_reporters_slice_and_policy(mirror, vkwatch, tmp_path):
    slow = {"outside": '(600 if is_slice and "KNOB" in os.environ else 300)'}
    publish(mirror, (9000, 9001, 9004), culprit=9003, **slow)
    policy, maintainer = ["--policy", "mine:KNOB=1"], elsewhere(tmp_path)
    ends = ["--good", "b9000", "--bad", "b9004"]
    bundle = vkwatch("bisect", *ends, "--model", "slice:tiny", *policy, *QUICK).json["bundle"]
    vkwatch("import", bundle, env=maintainer)
    [change] = vkwatch("changes", "--json", env=maintainer).json
    publish(mirror, (9002, 9003), culprit=9003, **slow)
    command = ["bisect", change["id"], "--releases", *QUICK[2:]]
    assert "Give --policy mine:KNOB=1." in vkwatch(*command, env=maintainer, code=2).stderr
    assert vkwatch(*command, *policy, env=maintainer).json["first_bad"] == "b9003"


def test_a_damaged_release_is_passed_over_unless_it_is_an_end(mirror, vkwatch):
    publish(mirror, range(9000, 9004), culprit=9002, outside=600)
    mirror.files[mirror.add(9001, {})] = b"damaged"
    result = vkwatch("bisect", "--good", "b9000", "--bad", "b9003", *QUICK).json
    assert result["candidates"] == ["b9001", "b9002"] and "b9001 was passed over" in result["notes"][0]
    assert "cannot be unpacked" in vkwatch("bisect", "--good", "b9001", "--bad", "b9003", *QUICK, code=2).stderr


def test_a_search_goes_on_though_a_newer_release_has_come_out(mirror, vkwatch):
    publish(mirror, range(9000, 9004), culprit=9002, outside=600)
    mirror.files["/"] = b'<a href="b9003/">'
    stopped = vkwatch("bisect", "--good", "b9000", "--budget", "0s", *QUICK).json
    publish(mirror, [9004], culprit=9002, outside=600)
    mirror.files["/"] += b'<a href="b9004/">'
    finished = vkwatch("bisect", "--good", "b9000", *QUICK).json
    assert (stopped["state"], finished["id"], finished["first_bad"]) == ("stopped", stopped["id"], "b9002")


def test_latest_does_not_resume_a_search_that_named_its_bad_end(mirror, vkwatch):
    publish(mirror, range(9000, 9006), culprit=9004, outside=600)
    mirror.files["/"] = b'<a href="b9005/">'
    vkwatch("bisect", "--good", "b9000", "--bad", "b9002", "--budget", "0s", *QUICK)
    assert vkwatch("bisect", "--good", "b9000", *QUICK).json["first_bad"] == "b9004"


def test_stepping_back_goes_past_a_damaged_release(mirror, vkwatch):
    publish(mirror, range(9000, 9009), culprit=9002, outside=600)
    mirror.files[mirror.add(9004, {})] = b"damaged"
    assert vkwatch("bisect", "--releases", "--bad", "b9008", *QUICK).json["first_bad"] == "b9002"


def test_two_drops_that_releases_set_apart_are_given_in_one_unit(mirror, vkwatch, tmp_path):
    def bench(n):
        return played_bench(outside=550 if n >= 3 else 300, glu=450 if n >= 8 else 100) + f"# {n}"

    project = Project(tmp_path / "project")
    commits = [project.commit({"bench": bench(n)}) for n in range(1, 11)]
    for number in (1, 4, 7, 10):
        mirror.add(number, {"llama-bench": bench(number)})
    build = ["--repo", project.root, "--build-command", "install bench llama-bench", "--releases"]
    result = vkwatch("bisect", *build, "--good", "b1", *QUICK).json
    found = [(one["first_bad"], one["after"]) for one in result["culprits"]]
    assert found == [(commits[2], 409.6e3), (commits[7], 320e3)]


def test_the_offered_command_times_what_was_timed(vkwatch, store, tmp_path):
    project = Project(tmp_path / "project")
    good, bad = (project.commit({"bench": f"sleep {seconds}; echo 100 tokens"}) for seconds in (0.02, 0.3))
    vkwatch(
        "run", "--repo", project.root, "--no-build", "--command", "sh bench", "--wall-time", "--rev", f"{good},{bad}"
    )
    [change] = current_changes(store)
    assert bisect_command(store, change).endswith("--command 'sh bench' --wall-time")
