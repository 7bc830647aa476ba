"""The pages, in a real browser."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from browsing import PAGES, browsing, choose, download_csv, go_to, ready, shared_link, visit
from factories import make_run, subject
from fleet import ASSERTION, SMALL_BAR, STEP, SWITCHES, UMA, build, fleet_runs
from fleet_profiles import profile_runs
from serving import Server
from vkwatch.dashboard.components.addresses import live
from vkwatch.data.model.bisections import Bisection, Culprit, Probe
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Environment, Failure, Measurement, Model, Policy, Run
from vkwatch.data.store.bisections import save_bisection
from vkwatch.data.store.database import Store
from vkwatch.data.store.draft import drafting
from vkwatch.data.store.forget import forget_runs
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.queries import list_series, load_runs
from vkwatch.data.store.selection import Selection
from vkwatch.data.store.tokens import create_token
from vkwatch.jobs.changes.current import current_changes, find_change, triage

DROP = "tg128 3.4x slower on Test GPU 560"
OUTDATED = "do not include the newest runs yet"
PASTE = """Seen on my card:

ggml_vulkan: 0 = Pasted GPU 7 (radv) | uma: 0 | fp16: 1 | warp size: 64
| model         |     size | params | backend | ngl |  test |   before t/s |    patch t/s |
| ------------- | -------: | -----: | ------- | --: | ----: | -----------: | -----------: |
| llama 1B Q8_0 | 1.22 GiB | 1.24 B | Vulkan  |  99 | tg128 | 14.25 ± 0.05 | 51.75 ± 0.10 |
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The fleet's store, its server's address and a browser."""
    store = Store(tmp_path_factory.mktemp("site") / "store.duckdb")
    add_runs(store, fleet_runs())
    # An overview stands still while a job has the machine's lock, so this server has a lock of its own.
    env = os.environ | {"VKWATCH_LOCK": str(store.path.with_name("machine.lock"))}
    with Server("--db", store.path, cwd=store.path.parent, env=env) as server, browsing("http://127.0.0.1:") as page:
        page.goto(server.url)
        ready(page, "Overview")
        yield store, server.url, page


def run_ids(store):
    with store.session() as connection:
        return {id for (id,) in connection.execute("SELECT id FROM runs").fetchall()}


@pytest.fixture
def page_with(site):
    """Give the page, on the fleet's store with some runs more. They are forgotten after the test."""
    store, url, page = site
    known = run_ids(store)
    if not page.url.startswith(url):
        visit(page, url, "Overview")

    def add(runs):
        add_runs(store, runs)
        return page

    yield add
    if added := run_ids(store) - known:
        forget_runs(store, Selection(runs=list(added)))


def test_from_the_overview_to_a_change_its_triage_and_its_link(site):
    store, url, page = site
    overview = visit(page, url, "Overview")
    for text in (DROP, ASSERTION.signature, "Last ran 5 days ago", "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1"):
        expect(overview).to_contain_text(text)
    assert DROP in " ".join(row["headline"] for row in download_csv(page))

    page.get_by_role("link", name=DROP).click()
    change = ready(page, DROP)
    id = page.url.rpartition("=")[2]
    expect(change).to_contain_text(f"vkwatch bisect --good b{STEP - 1} --bad b{STEP}")
    expect(change).to_contain_text("Real, and meant")
    expect(change.locator(".legendtext")).to_have_text(["default", "device-local"])
    commit = build(STEP).commit
    expect(change.get_by_role("link", name=commit[:9])).to_have_attribute("href", re.compile(f"/commit/{commit}$"))

    page.get_by_test_id("stRadio").get_by_text("accepted").click()
    page.get_by_role("textbox", name="Note").fill("Known *cost*")
    page.get_by_role("textbox", name="Link").fill("not an address")
    page.get_by_role("button", name="Save").click()
    expect(change).to_contain_text("A link is one http or https address")
    page.get_by_role("textbox", name="Link").fill("https://example.org/fix")
    page.get_by_role("button", name="Save").click()
    expect(change.locator(".badge", has_text="accepted").first).to_be_visible()
    assert find_change(store, id).state == "accepted"

    now = datetime.now(UTC)
    save_bisection(
        store,
        Bisection(
            id="b",
            change=id,
            machine="desk",
            state="finished",
            started_at=now,
            updated_at=now,
            good=build(STEP - 1),
            bad=build(STEP),
            commits=2,
            subject="tg128",
            headline="The search has an answer.",
            probes=(Probe(build=build(STEP), place=1, values=(14.7,)),),
            culprits=(Culprit(first_bad=build(STEP), candidates=(build(STEP),), confidence=0.995),),
        ),
    )
    visit(page, shared_link(page), DROP)
    for text in ("Triage: Known *cost*", "The search has an answer.", "confidence 99.5%"):
        expect(ready(page, DROP)).to_contain_text(text)
    expect(go_to(page, "Overview").locator(".aside")).not_to_contain_text(DROP)


def test_a_timeline_view_and_its_points_reopen_from_their_link(site):
    _, url, page = site
    timeline = visit(page, f"{url}/timeline", "Timeline")
    choose(page, "Test", "tg128")
    expect(timeline.locator(".panel b")).to_have_text(["tg128 on Test GPU 560", "tg128 on Test APU 8"])
    choose(page, "Policy", "default")
    expect(timeline.locator(".legendtext")).to_have_text(["default", "default"])
    for index, number in ((5, 7005), (25, 7025)):
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        page.locator(".scatterlayer .point").nth(index).click(force=True)
        expect(timeline).to_contain_text(build(number).commit[:9])
        expect(page.locator(".scatterlayer").first.locator(".point")).to_have_count(32 + (index == 25))
    expect(timeline).to_contain_text(re.compile(r"against the first: -7\d\.\d%, slower"))
    expect(timeline).to_contain_text("llama-bench -m model.gguf")
    page.get_by_role("radio", name="Relative").click()
    expect(timeline.locator(".ytitle").first).to_have_text("% of first build")

    page.goto(shared_link(page))
    expect(timeline.locator(".ytitle")).to_have_text(["% of first build"] * 2)
    expect(timeline).to_contain_text("against the first")
    rows = download_csv(page)
    assert {(row["test"], row["policy"]) for row in rows} == {("tg128", "default")} and len(rows) == 61


def test_a_timeline_link_shows_the_same_panels_after_others_outrank_them(site):
    store, url, page = site
    titles = visit(page, f"{url}/timeline?page=2", "Timeline").locator(".panel b")
    expect(titles).to_have_count(6)
    before, link = titles.all_inner_texts(), shared_link(page)
    add_runs(store, [make_run(6000 + n % 2, machine="busy") for n in range(300)])
    visit(page, link, "Timeline")
    expect(titles).to_have_text(before)
    forget_runs(store, Selection(machine="busy"))


def test_the_other_pages_show_their_findings_and_give_their_data(site):
    _, url, page = site
    compare = visit(page, f"{url}/compare?by=policy", "Compare")
    expect(compare.get_by_role("row").nth(1)).to_contain_text(re.compile(r"tg128.*\+2\d\d\.\d%.*faster"))
    expect(compare.locator(".xtitle")).to_have_text("prompt size (tokens)")
    [row] = [row for row in download_csv(page) if row["test"] == "tg128"]
    assert float(row["low"]) < float(row["speed_ratio"]) < float(row["high"]) and row["answer"] == "faster"

    memory = go_to(page, "Memory")
    expect(memory.locator(".legendtext").first).to_have_text("DL+HV+HC (default)")
    for text in ("up to 256 MiB", "device-local wins on Test GPU 560"):
        expect(memory).to_contain_text(text)
    assert len(download_csv(page)) == 19

    machines = go_to(page, "Machines")
    expect(machines).to_contain_text("Resizable BAR is off")
    choose(page, "Beside", "laptop")
    expect(machines.locator("mark", has_text="Mesa 24.0 to 24.3")).to_be_visible()
    assert {"machine": "laptop", "fact": "stale", "value": "True"} in download_csv(page)
    page.go_back()
    expect(machines).not_to_contain_text("Side by side")

    failures = go_to(page, "Failures")
    expect(failures.get_by_role("row").nth(1)).to_have_text(re.compile(r"n_ubatch512 9 passed2048 3 failed"))
    expect(failures).to_contain_text(ASSERTION.log)
    assert [(row["first_build"], row["last_build"]) for row in download_csv(page)] == [("b7027", "b7029")]


@pytest.mark.parametrize(
    ("address", "title"),
    [
        ("timeline?device=gone&page=99&from=b1&point=x&point=a@b", "Timeline"),
        ("change?id=nothing", "Changes"),
        ("compare?by=colour&a=b1&test=gone", "Compare"),
        ("ops?model=gone&graph=gone&op=gone&build=b1", "Ops"),
        ("import?import=gone", "Import"),
        ("failures?signature=gone&page=-1", "Failures"),
    ],
)
def test_a_link_to_what_is_gone_still_opens(site, address, title):
    _, url, page = site
    visit(page, f"{url}/{address}", title)


def test_the_ops_page_and_the_waterfall_of_a_comparison(page_with):
    page = page_with(profile_runs())
    compare = visit(page, f"compare?a=b{STEP - 1}&b=b{STEP}", "Compare")
    expect(compare.locator(".waterfall tbody tr").first).to_have_text(re.compile(r"GLU slower.*\+1,[12]\d\d"))
    for text in ("In the graphs below: GLU slower", "projected for the whole llama-8b"):
        expect(compare).to_contain_text(text)
    compare.get_by_role("link", name="Ops", exact=True).click()
    ops = ready(page, "Ops")
    expect(ops).to_contain_text(re.compile(r"MUL_MAT_VEC q4_K on Test GPU 560.* 50% of the GPU's measured bandwidth"))
    ops.get_by_role("link", name="GLU", exact=True).click()
    expect(ops.locator(".panel b")).to_have_text("GLU in tg32 on Test GPU 560")
    assert f"build=b{STEP + 3}" in shared_link(page)
    assert sum(float(row["share"]) for row in download_csv(page)) == pytest.approx(1)
    expect(visit(page, "timeline?test=tg32", "Timeline").locator(".panel b")).to_have_text(["tg32 on Test GPU 560"])


def test_tables_that_name_no_build_are_never_averaged_and_unknown_landings_are_explained(page_with):
    what = subject(
        "tensor_set", benchmark="ggml-transfer", unit="GB/s", size_bytes=2048, model=None, device=Device(name="APU 880")
    )
    page = page_with(
        Run(machine="pasted", source=source, measurements=(Measurement(subject=what, value=value),))
        for source, value in (("before.txt", 0.03), ("patched.txt", 9.29))
    )
    memory = visit(page, "memory?device=pasted/apu-880", "Memory")
    expect(memory.locator(".legendtext")).to_have_text(["default, before.txt", "default, patched.txt"])
    assert [float(row["value"]) for row in download_csv(page)] == [0.03, 9.29]
    for text in ("heaps and memory types are not recorded", "vkwatch run --bench transfer --machine pasted"):
        expect(memory).to_contain_text(text)


def test_a_failure_counts_runs_follows_the_filter_and_labels_each_machines_log(page_with):
    lost = tuple(Measurement(subject=subject(test), value=None) for test in ("pp64", "pp512", "tg128"))
    failure = replace(ASSERTION, log="the other machine's log")
    page = page_with([Run(machine="other", build=build(STEP), failure=failure, measurements=lost)])
    failures = visit(page, "failures", "Failures")
    expect(failures.locator(".card")).to_contain_text("4 runs")
    expect(failures.locator("details:has(.log) summary b")).to_have_text(["other", "laptop"])
    choose(page, "Device", "Test GPU")
    expect(failures.locator(".card")).to_contain_text(f"b{STEP} · Test GPU · 1 run")
    expect(failures.locator(".log")).to_have_text(["the other machine's log"])
    expect(failures.get_by_role("table")).to_contain_text("default 1 failed")


def test_only_points_of_like_tests_have_a_ratio(site, page_with):
    page = page_with([make_run(Build(label="b7001"), machine="desk", device=SMALL_BAR.device, policy="odd")])
    ids = {(s.policy, s.test): s.id for s in list_series(site[0], Selection(machine="desk")).values()}

    def points(*picked):
        address = live("timeline", test="tg128", point=[f"{ids[policy, test]}@{at}" for policy, test, at in picked])
        return visit(page, address, "Timeline").locator(".st-key-points")

    unlike = points(("default", "tg128", "b7002"), ("default", "pp512", "b7002"))
    expect(unlike).to_contain_text("differ in their test")
    expect(unlike).not_to_contain_text("against the first")
    # A variant that is called like a release is a build of its own.
    namesakes = points(("default", "tg128", "b7001"), ("odd", "tg128", "b7001 (variant)"))
    expect(namesakes).to_contain_text("they differ in policy and build")
    expect(namesakes.get_by_role("table")).to_have_count(2)


def test_a_span_is_never_empty_by_mistake_and_a_link_keeps_its_builds(page_with):
    page = page_with([])
    timeline = visit(page, "timeline?test=pp128&policy=default&from=b7009&to=b7005", "Timeline")
    expect(timeline.locator(".scatterlayer .point")).to_have_count(5)
    visit(page, f"timeline?test=pp128&policy=default&from={build(7025).short_commit}", "Timeline")
    expect(page.get_by_role("combobox", name="From")).to_have_value("b7025")
    link = shared_link(page)
    page_with([make_run(build(7030), {"pp128": 380}, machine="desk", device=SMALL_BAR.device)])
    visit(page, link, "Timeline")
    assert [row["build"] for row in download_csv(page)] == [f"b{number}" for number in range(7025, 7030)]


def test_a_paste_starts_with_empty_fields_and_can_be_corrected_and_undone(site, page_with):
    store, page = site[0], page_with([])
    importing = visit(page, "import", "Import")
    machine = page.get_by_role("textbox", name="Machine", exact=True)

    def paste(text, expected):
        page.get_by_role("textbox", name="Paste output").fill(text)
        page.get_by_role("button", name="Read").click()
        expect(importing).to_contain_text(expected)

    def save(expected):
        page.get_by_role("button", name="Save").click()
        expect(importing).to_contain_text(expected)
        expect(machine).to_have_value("")

    def fill(field, text, expected):
        field.fill(text)
        page.keyboard.press("Enter")
        expect(importing).to_contain_text(expected)

    paste(PASTE.replace("14.25", "11.25"), "11.25 t/s")
    fill(machine, "stale", "stale --machine")
    paste(PASTE, "14.25 t/s")
    expect(machine).to_have_value("")
    save("Saved 2 new measurements")
    paste(PASTE, "14.25 t/s")
    save("Nothing was added")
    paste(PASTE, "14.25 t/s")
    fill(page.get_by_role("textbox", name="patch"), "policy=mine", "policy mine")
    save("Updated 2 stored runs")

    page.get_by_role("link", name="Correct or undo").first.click()
    page.get_by_role("textbox", name="New machine").fill("corrected")
    page.get_by_role("button", name="Correct", exact=True).click()
    expect(importing).to_contain_text("Corrected 2 runs")
    assert [run.policy.name for run in load_runs(store, Selection(machine="corrected"))] == ["default", "mine"]
    page.get_by_role("link", name="Correct or undo").first.click()
    page.get_by_role("button", name="Undo").click()
    expect(importing).to_contain_text("Removed 2 runs. Brought back 2 runs")

    files = [
        {"name": f"{n}.md", "mimeType": "text/plain", "buffer": PASTE.replace("14.25", f"{n}.25").encode()}
        for n in range(1, 15)
    ]
    page.locator("input[type=file]").set_input_files(files)
    page.get_by_text("2 more files").click()
    expect(importing.locator(".notice > b:visible")).to_have_count(14)


def test_a_comparison_of_policies_keeps_its_build_in_its_link_and_names_its_filters(page_with):
    page = page_with([])
    visit(page, "compare?by=policy&test=tg128", "Compare")
    link = shared_link(page)
    page_with(make_run(build(7030), machine="desk", device=SMALL_BAR.device, policy=policy) for policy in SWITCHES)
    visit(page, link, "Compare")
    assert {row["b_build"] for row in download_csv(page)} == {"b7029"}
    page.get_by_role("link", name="Show the newest").click()
    expect(page.get_by_role("table").first).to_contain_text("b7030")
    compare = visit(page, live("compare", by="policy", device=f"laptop/{UMA.id}"), "Compare")
    expect(compare).to_contain_text("no test in common under these filters")


def test_series_that_differ_only_in_their_backend_say_so_and_can_be_compared(page_with):
    def run(backend, value):
        measured = Measurement(
            subject=subject("tg7", device=Device(name="Two-way GPU 9"), backend=backend), value=value
        )
        return Run(machine="both", build=build(STEP), measurements=(measured,))

    page = page_with([run("Vulkan", 50.0), run("ROCm", 75.0)])
    timeline = visit(page, "timeline?test=tg7", "Timeline")
    expect(timeline.locator(".legendtext")).to_have_text(["default, ROCm", "default, Vulkan"])
    compare = visit(page, "compare?by=backend", "Compare")
    expect(compare.get_by_role("table").first).to_contain_text(re.compile(r"A: Vulkan.*B: ROCm.*\+50\.0%"))


def history_of(machine, values, first=8000, **fields):
    """Three runs at each build, on a card that is named after the machine."""
    card = Device(name=f"{machine} GPU 1")
    return [
        make_run(number, {"tg99": value * (1 + repeat / 500)}, machine=machine, device=card, **fields)
        for number, value in enumerate(values, first)
        for repeat in range(3)
    ]


def change_on(store, machine):
    return next(change for change in current_changes(store) if change.shifts[0].series.machine == machine)


def test_an_open_overview_follows_new_results_and_says_what_happened(page_with):
    page = page_with(history_of("nightly", [50.0] * 8))
    overview = visit(page, "./", "Overview")
    news = overview.locator(".st-key-news")
    page.get_by_role("button", name="Mark as seen").click()
    expect(news).to_contain_text("Since you last looked, just now: no new run")
    page_with(history_of("nightly", [20.0] * 4, 8008))
    expect(news).to_contain_text("12 runs from 1 machine. 1 new")
    page.get_by_role("button", name="Mark as seen").click()
    expect(news).to_contain_text("no new run")
    page_with(history_of("nightly", [50.0] * 5, 8012))
    expect(news).to_contain_text("1 recovered")
    expect(overview.locator(".card.better", has_text="nightly GPU 1")).to_contain_text("recovered at b8012")
    page.reload()
    expect(news).to_contain_text(re.compile("Since you last looked.*1 recovered"))


def test_findings_that_wait_for_an_import_say_so_and_then_catch_up(site, page_with):
    store, page = site[0], page_with([])
    current_changes(store)
    page_with(history_of("late", [50.0] * 8 + [20.0] * 4))
    with drafting(store):
        listed = visit(page, "change?kind=regression", "Changes")
        expect(listed).to_contain_text(OUTDATED)
        expect(listed).not_to_contain_text("late GPU 1")
    expect(listed).to_contain_text("slower on late GPU 1")
    expect(listed).not_to_contain_text(OUTDATED)


def test_a_large_store_shows_its_last_findings_first_and_says_so(site, page_with):
    store, page = site[0], page_with([])
    current_changes(store)
    visit(page, "memory", "Memory")
    with store.transaction() as connection:  # rows of no series, which only make it large
        connection.execute("INSERT INTO measurements (run_key, subject_key, value) SELECT 0, 0, 1 FROM range(500000)")
    # The note may be up for only a moment, so the page itself keeps what it showed beside it.
    page.evaluate("""() => new MutationObserver(() => {
        if (document.querySelector(".st-key-outdated .notice")) window.outdated = document.body.textContent;
    }).observe(document.body, { childList: true, subtree: true })""")
    card = Device(name="large GPU 1")
    page_with(history_of("large", [50.0] * 8 + [20.0] * 4))
    page_with(make_run(8011, {"tg99": 90 + n}, machine="large", device=card, policy="device-local") for n in range(3))
    for address, title in (("change?kind=regression", "Changes"), ("memory", "Memory")):
        page.evaluate("window.outdated = ''")
        shown = visit(page, address, title)
        expect(shown).to_contain_text(re.compile("(slower on|wins on.*) large GPU 1"))
        expect(shown).not_to_contain_text(OUTDATED)
        assert OUTDATED in page.evaluate("window.outdated")
    with store.transaction() as connection:
        connection.execute("DELETE FROM measurements WHERE run_key = 0")


def test_the_second_to_triage_is_told_and_a_word_covers_only_what_was_on_screen(site, page_with):
    store, page = site[0], page_with(history_of("first", [50.0] * 8 + [45.0] * 4, 9000))
    seen = change_on(store, "first")
    shown = visit(page, f"change?id={seen.id}", seen.headline)
    triage(store, seen.id, "accepted", "Meant", by="other-maintainer")
    page_with(history_of("second", [50.0] * 8 + [15.0] * 4, 9000))
    page.get_by_test_id("stRadio").get_by_text("dismissed").click()
    page.get_by_role("textbox", name="Note").fill("A loose fan")
    page.get_by_role("button", name="Save").click()
    expect(shown).to_contain_text(re.compile("someone else was first.*accepted by other-maintainer"))
    entries = shown.locator(".entry")
    expect(entries.filter(has_text="A loose fan")).to_contain_text("dismissed")
    expect(entries.filter(has_text="Meant")).to_contain_text(re.compile(r"\d UTC · other-maintainer"))
    assert (change_on(store, "first").state, change_on(store, "second").is_open) == ("dismissed", True)


def test_a_switch_that_wins_across_a_vendor_leads_the_overview_and_a_workaround_is_on_its_change(site, page_with):
    switch = Policy("no-mmvq", {"GGML_VK_DISABLE_MMVQ": "1"})
    runs = []
    for card in ("Intel Arc A770", "Intel Arc B580"):
        runs += history_of(card, [50.0] * 5 + [30.0] * 3)
        runs += [replace(run, policy=switch) for run in history_of(card, [50.0] * 8)]
    page = page_with(runs)
    finding = visit(page, "./", "Overview").locator(".notice", has_text="default may be wrong")
    expect(finding).to_contain_text("GGML_VK_DISABLE_MMVQ=1 wins on each of the 2 Intel GPUs")
    finding.get_by_role("link", name="B580").click()
    expect(ready(page, "B580")).to_contain_text("default may be wrong")
    [drop] = [change for change in current_changes(site[0]) if change.shifts[0].series.test == "tg99" and change.is_bad]
    shown = visit(page, f"change?id={drop.id}", drop.headline)
    expect(shown.locator(".notice.better").first).to_contain_text("GGML_VK_DISABLE_MMVQ=1")


def test_a_flaky_failure_is_open_with_its_rate(page_with):
    lost = {"values": {"tg99": None}, "failure": Failure(kind="device_lost", signature="now and then")}
    passed = {"values": {"tg99": 50.0}}
    page = page_with(make_run(n, machine="flaky", **lost if n % 5 == 2 else passed) for n in range(8000, 8020))
    listed = visit(page, "change?kind=failure&state=confirmed", "Changes")
    expect(listed.locator(".badge", has_text="flaky")).to_have_text(re.compile(r"flaky: 2\d% of runs"))


def test_a_link_outlasts_a_models_label(site, page_with):
    def run(number, label):
        model = Model(label=label, size_bytes=123_456_789, parameters=987_654_321)
        return Run(
            machine="relabelled",
            build=build(number),
            measurements=(Measurement(subject=subject(model=model), value=9.0),),
        )

    page = page_with([run(7001, "llama ?B Q4_0")])
    [old] = list_series(site[0], Selection(machine="relabelled")).values()
    page_with([run(7002, "llama 1B Q4_0")])
    timeline = visit(page, live("timeline", model=old.model, point=f"{old.id}@b7001"), "Timeline")
    expect(timeline.locator(".panel")).to_contain_text("llama 1B Q4_0")
    expect(timeline.locator(".st-key-points")).to_contain_text("9 t/s")


def test_the_overview_and_a_change_fit_a_phone(site, page_with):
    page = page_with(profile_runs())
    change = next(change for change in current_changes(site[0]) if change.ops)
    page.set_viewport_size({"width": 390, "height": 800})
    try:
        for address, title, wide in (
            ("./", "Overview", ".card .whole"),
            (f"change?id={change.id}", change.headline, "h1"),
        ):
            shown = visit(page, address, title)
            assert shown.evaluate("main => main.scrollWidth <= main.clientWidth")
            assert shown.locator(wide).first.bounding_box()["width"] > 300
        bar = shown.locator(".waterfall .span").first.bounding_box()
        assert bar["x"] + bar["width"] <= 390
        figure = shown.locator("td[data-name=Change]").first.bounding_box()
        assert figure["x"] + figure["width"] <= 390
        page.get_by_role("button", name="Save").click(trial=True)
    finally:
        page.set_viewport_size({"width": 1366, "height": 768})


def test_a_bare_crash_log_is_blamed_on_no_setting(page_with):
    crash = Measurement(subject=subject(None, model=None, unit=None), value=None)
    passed = Measurement(subject=subject(settings={"flash_attn": "1"}), value=50.0)
    failure = replace(ASSERTION, signature="a bare crash")
    page = page_with(
        [
            Run(machine="box", build=Build(number=5000), measurements=(passed,)),
            Run(machine="box", failure=failure, measurements=(crash,)),
        ]
    )
    settings = visit(page, "failures", "Failures").get_by_role("table")
    expect(settings).to_contain_text("default 1 failed1 passed")
    expect(settings).not_to_contain_text("flash_attn")


def test_an_empty_store_says_what_to_run_and_takes_a_paste(site, store):
    page = site[2]
    with Server() as server:
        page.goto(server.url)
        for name in PAGES:
            expect(go_to(page, name).locator(".empty pre").first).to_contain_text("vkwatch ")

        overview = go_to(page, "Overview")
        add_runs(store, [make_run(machine="first")])
        expect(overview).to_contain_text("1 run from 1 machine")
        forget_runs(store, Selection(machine="first"))

        go_to(page, "Import")
        page.get_by_role("textbox", name="Paste output").fill(PASTE)
        page.get_by_role("button", name="Read").click()
        page.get_by_role("textbox", name="patch").fill("policy=device-local")
        page.keyboard.press("Enter")
        expect(page.get_by_role("row").last).to_contain_text(re.compile(r"Pasted GPU 7.*device-local.*51\.75 t/s"))
        assert list(load_runs(store)) == []
        page.get_by_role("button", name="Save").click()
        page.get_by_role("link", name="See them on the timeline").click()
        expect(ready(page, "Timeline").locator(".legendtext")).to_have_text(["default", "device-local"])
        assert {(run.policy.name, run.measurements[0].value) for run in load_runs(store)} == {
            ("default", 14.25),
            ("device-local", 51.75),
        }


def test_visitors_only_read_until_they_sign_in_and_uploaded_names_stay_text(site, store):
    text = '<img id="made" src="x"> **bold** [a](b)'
    what = subject(text, device=Device(name=text, driver=text), model=Model(label=text), settings={text: text})
    shared = {"machine": text, "policy": Policy(text), "note": text, "source": text, "command": text, "simulated": True}
    shared["environment"] = Environment(facts={text: text})
    runs = [
        Run(
            build=Build(number=1000 + n, repository=text),
            measurements=(Measurement(subject=what, value=value),),
            **shared,
        )
        for n, value in enumerate([50.0, 50.2, 49.9, 50.1, 50.0, 10.0, 10.1, 10.0])
    ]
    failure = Failure(kind="crash", signature=text, log=text)
    runs.append(
        Run(build=Build(label=text), failure=failure, measurements=(Measurement(subject=what, value=None),), **shared)
    )
    op = replace(what, benchmark="profile", op=text, calls=1.0, unit="us", better="lower")
    runs += [Run(build=run.build, measurements=(Measurement(subject=op, value=9.0),), **shared) for run in runs[:8]]
    add_runs(store, [*runs, make_run()])
    Path("vkwatch.toml").write_text('[serve]\nhosts = ["vkwatch.example"]\n')
    page = site[2]
    with Server() as server:
        page.goto(server.url)
        for name in PAGES[:-1]:
            shown = go_to(page, name)
            if name != "Memory":
                expect(shown).to_contain_text(text)
                expect(shown).to_contain_text("simulated")
            expect(page.locator("#made, a[href=b]")).to_have_count(0)
        expect(go_to(page, "Import").get_by_role("textbox")).to_have_count(0)

        address = f"{server.url}/change?id={current_changes(store)[0].id}"
        page.goto(address)
        expect(ready(page, text).get_by_role("button", name="Save")).to_have_count(0)
        expect(page.locator("#made, a[href=b]")).to_have_count(0)
        page.get_by_role("link", name="Sign in", exact=True).click()
        page.get_by_label("Token").fill(create_token(store, "maintainer", maintainer=True))
        page.get_by_role("button", name="Sign in").click()
        expect(ready(page, text).get_by_role("button", name="Save")).to_be_visible()
        assert page.url == address
