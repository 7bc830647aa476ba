"""What counts as a change across many series."""

from factories import GPU, make_run, subject
from histories import changes_after, crash, noisy, outline, recorded, run_of, runs_of
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Model, Policy
from vkwatch.data.store.ingest import add_runs

OTHER = Device(name="Other GPU", driver="radv")


def models(values, sigma, count, **fields):
    return [
        run_of(100 + index, [(subject(model=Model(label=f"model {model}")), value)], **fields)
        for model in range(count)
        for index, value in enumerate(noisy(values, sigma, seed=model))
    ]


def test_forty_series_are_one_change_that_names_what_it_spares(store):
    falling, level = [50] * 20 + [40] * 6, [50] * 26
    [change] = changes_after(
        store,
        models(falling, 0.02, 40),
        runs_of(noisy([30] * 4 + [24] * 2), step=5, machine="sparse", device=Device(name="Third GPU")),
        runs_of(noisy(level), policy="device-local", test="tg128"),
        runs_of(noisy(level), machine="other", device=OTHER),
        runs_of(noisy(level[:10]), machine="retired", device=Device(name="Old GPU")),
    )
    assert outline([change]) == [("regression", "confirmed", 119, 120)]
    assert len(change.shifts) == 41
    assert change.spares == ("Other GPU", "device-local policy")
    assert "default policy only" in change.headline


def test_siblings_show_what_one_series_cannot(store):
    assert changes_after(store, models([50, 50, 50, 47], 0.015, 1, machine="alone")) == []
    assert outline(changes_after(store, models([50, 50, 50, 47], 0.015, 30))) == [("regression", "suspected", 102, 103)]


def test_siblings_vouch_for_a_dip_of_one_build(store):
    assert outline(changes_after(store, models([50, 50, 35, 50], 0.01, 6))) == [("regression", "recovered", 101, 102)]


def test_noisy_siblings_raise_the_bar(store):
    assert changes_after(store, models([50, 50], 0.12, 40)) == []


def test_size_and_breadth_rank_changes(store):
    found = changes_after(
        store,
        runs_of([50, 50, 40, 40, 40, 40, 40, 40], test="narrow"),
        models([50, 50, 50, 50, 40, 40, 40, 40], 0.003, 8),
        runs_of([50, 50, 50, 50, 50, 50, 10, 10], test="deep"),
        runs_of([50, 50, 50, 500, 500, 500, 500, 500], test="better"),
    )
    assert [change.shifts[0].series.test for change in found] == ["deep", "tg128", "narrow", "better"]


def test_a_gpu_leads_a_change_that_it_shares_with_a_software_device(store):
    software = {"machine": "ci", "device": Device(name="llvmpipe", driver="llvmpipe", memory_class="software")}
    [change] = changes_after(
        store,
        runs_of([50, 50, 50, 40, 40], test="pp64"),
        *(runs_of([5, 5, 5, 1, 1], test=test, **software) for test in ("pp64", "tg128")),
    )
    assert change.headline == "pp64 20% slower on Test GPU and 1 other device (3 series)"


def test_a_partial_fix_leaves_the_rest_open(store):
    found = changes_after(store, runs_of([50, 50, 20, 20, 50, 50]), runs_of([50, 50, 20, 20, 20, 20], test="pp512"))
    assert [(change.state, change.shifts[0].series.test) for change in found] == [
        ("confirmed", "pp512"),
        ("recovered", "tg128"),
    ]


def test_the_first_series_is_the_one_in_the_headline(store):
    [change] = changes_after(
        store, [make_run(100, {"pp1": 55, "tg128": 51})], [make_run(101, {"pp1": 15, "tg128": 15})]
    )
    assert change.headline.startswith("tg128 3.4x slower")
    assert [shift.series.test for shift in change.shifts] == ["tg128", "pp1"]


def test_a_better_policy_needs_no_history(store):
    [change] = changes_after(
        store,
        [make_run(Build(), {"tg128": 14.6, "pp512": 400, "pp16": 100})],
        [make_run(Build(), {"tg128": 50, "pp512": 405, "pp16": 88}, policy="device-local")],
        [make_run(Build(), {"tg128": 15.5, "pp512": 40}, policy="prefer-host")],
    )
    assert (change.kind, change.gates) == ("policy", False)
    assert change.headline.startswith("tg128 3.4x faster on Test GPU with GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1")
    assert [(shift.series.test, shift.before, shift.after) for shift in change.shifts] == [("tg128", 14.6, 50)]
    assert [shift.series.test for shift in change.costs] == ["pp16"]


def test_a_policy_that_breaks_another_test_is_no_better(store):
    gain = runs_of([15], test="tg128") + runs_of([50], test="tg128", policy="device-local")
    assert [change.kind for change in changes_after(store, gain)] == ["policy"]
    assert changes_after(store, [crash(100, about=subject("pp512"), policy=Policy("device-local"))]) == []
    assert [change.kind for change in changes_after(store, [crash(100, about=subject("pp512"))])] == ["policy"]


def test_policies_are_compared_on_one_build_and_device_only(store):
    assert not changes_after(
        store,
        [make_run(100, {"tg128": 15}), make_run(101, {"tg128": 50}, policy="device-local")],
        [make_run(100, {"tg128": 50}, policy="device-local", device=OTHER)],
    )


def test_a_policy_finding_ends_when_the_default_catches_up(store):
    [first] = changes_after(store, runs_of([15, 15]), runs_of([50, 50], policy="device-local"))
    later = changes_after(store, runs_of([50], first=102), runs_of([50], first=102, policy="device-local"))
    assert [(change.id, change.state) for change in later if change.kind == "policy"] == [(first.id, "recovered")]


def test_failures_are_changes_by_signature(store):
    found = changes_after(
        store,
        runs_of([50, 50]),
        runs_of([50, 50], machine="other"),
        runs_of([50, 50], test="pp512"),
        [crash(102), crash(103), crash(102, machine="other"), crash(102, "lost", "device_lost", subject("pp512"))],
    )
    assert outline(found) == [("failure", "confirmed", 101, 102), ("failure", "suspected", 101, 102)]
    assert [(len(change.shifts), change.failure.kind, change.gates) for change in found] == [
        (2, "assert", True),
        (1, "device_lost", True),
    ]
    later = changes_after(store, runs_of([50], first=104, test="pp512"))
    assert (later[-1].id, later[-1].state) == (found[1].id, "recovered")


def test_what_never_passed_is_no_change(store):
    assert changes_after(store, [crash(100), crash(101)]) == []


def test_a_crash_log_that_names_no_test_follows_the_machines_passes(store):
    log = crash(102, about=subject(None, model=None, unit=None))
    assert changes_after(store, [log]) == []
    assert outline(changes_after(store, runs_of([50, 50]))) == [("failure", "suspected", 101, 102)]


def test_a_benchmark_with_no_build_changes_with_its_machine(store):
    def copies(value, memory):
        return [make_run(Build(), {"host_write": value}, environment=recorded(memory_class=memory), device=GPU)]

    [change] = changes_after(store, copies(20, "full_bar"), copies(5, "small_bar"))
    assert (change.cause, change.differences[0].text) == ("environment", "resizable BAR off")


def test_an_outlier_beside_a_step_does_not_split_the_change(store):
    early = noisy(([50] * 14 + [38]) * 2 + [50] * 9 + [39] + [40] * 20)
    assert len(changes_after(store, models([50] * 40 + [40] * 20, 0.01, 3), runs_of(early))) == 1


def test_hashes_are_ordered_by_commit_date_or_said_to_be_left_out(vkwatch, tmp_path):
    rows = [f"abcdef{day:02},2026-01-{day:02},tg128,{50 if day < 6 else 30}\n" for day in range(10, 0, -1)]
    for column in ("date", "commit_date"):
        (tmp_path / f"{column}.csv").write_text(f"commit,{column},test,value\n{''.join(rows)}")
    vkwatch("import", "date.csv", "--db", "unordered.duckdb")
    assert "Not analysed: 10 builds" in vkwatch("changes", "--db", "unordered.duckdb").stdout
    vkwatch("import", "commit_date.csv")
    [change] = vkwatch("changes", "--json").json
    assert (change["to"]["commit"], change["headline"]) == ("abcdef06", "tg128 1.7x slower")


def test_a_variant_far_ahead_is_pointed_out_and_leads_with_a_quoted_test_as_a_policy(vkwatch, tmp_path):
    (tmp_path / "a.md").write_text("| test | old code t/s | patch t/s |\n| pp1 | 15 | 55 |\n| tg128 | 15 | 51 |\n")
    vkwatch("import", "a.md")
    said = vkwatch("changes").stdout
    assert "'patch' beats 'old code' by up to 3.7x (pp1). See `vkwatch compare 'old code' patch`" in said
    vkwatch("import", "a.md", "--map", "patch=policy=device-local", "--map", "old code=policy=default")
    [change] = vkwatch("changes", "--json").json
    assert change["headline"].startswith("tg128 3.4x faster with")
    assert change["headline"].endswith("(the device-local policy), in 2 series")


def test_before_and_after_are_the_values_of_the_builds_that_each_row_names(store, vkwatch):
    add_runs(store, runs_of([*noisy([30] * 20), [20.0, 20.2, 20.4, 20.1, 34.0], *noisy([21] * 5)]))
    add_runs(store, runs_of([[20.6, 20.7]], first=120, purpose="confirm"))
    add_runs(store, runs_of([[33, 33]], first=119, purpose="control"))
    add_runs(store, runs_of([60, 61, 60.5, 40, 40.4], step=8, test="pp512"))
    [change] = vkwatch("changes", "--json").json
    with store.session() as connection:
        values = connection.execute("SELECT test, build_number, value FROM history").fetchall()
    rows = {
        (row["test"], row[build]["build_number"], row[value])
        for row in change["series"]
        for build, value in (("from", "before"), ("to", "after"))
    }
    assert {("tg128", 120, 20.4), ("pp512", 116, 60.5), ("pp512", 124, 40)} < rows <= set(values)
    assert all(text in vkwatch("changes", change["id"]).stdout for text in ("b116 to b124", "20.4 t/s"))


def test_a_series_that_reaches_zero_has_no_estimated_ratio(store):
    found = changes_after(store, runs_of([50] * 5 + [20] * 5 + [0] * 20))
    assert found and {change.shifts[0].estimated_ratio for change in found} == {None}
