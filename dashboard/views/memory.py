"""Bandwidth by size, where each policy lands, and whether a policy is worth it."""

from collections.abc import Iterator, Sequence

import streamlit as st
from markupsafe import Markup

from ...analysis.compare.sides import Side
from ...analysis.compare.verdict import Tally, Verdict, give_verdict
from ...analysis.memory.doctor import Diagnosis
from ...data.text import format_change
from ..components import markup, names, ratios
from ..components.addresses import live
from ..components.bandwidth import TESTS, Transfer, curves_of, transfer_series, transfers_of
from ..components.hardware import diagnoses, gpu_summary, placement_table, unknown_memory
from ..components.labels import machine_remarks, remarks, warning_badges, warnings
from ..components.markup import Tone, badge, heading, join, link, muted, notice, table, tag
from ..components.snapshot import Snapshot
from ..components.spreadsheet import SERIES_FIELDS, series_fields
from ..figures.curves import bandwidth_figure
from .compare import Choice, compare
from .controls import View, chart_grid, show, show_empty
from .outdated import put_off

_CHARTS_ON_A_PAGE = 4
_VERDICT_ROWS = 60
_TONES: dict[str, Tone] = {"wins": "better", "fixes": "better", "loses": "worse", "fails": "worse", "mixed": "warn"}
_CSV_HEADER = (*SERIES_FIELDS, "build", "memory", "lands_here", "value", "unit", "labels")


def page(snapshot: Snapshot) -> None:
    view = View("memory", "Memory", "Where a buffer lands decides how fast the GPU and the CPU can reach it")
    transfers = _show_bandwidth(view, snapshot)
    _show_verdict(view, snapshot)
    view.offer_link_and_csv(_CSV_HEADER, lambda: _csv_rows(snapshot, transfers))


def _show_bandwidth(view: View, snapshot: Snapshot) -> list[Transfer]:
    measured = transfer_series(snapshot)
    devices = sorted(snapshot.facets["device"].items(), key=lambda device: -len(device[1] & measured))
    offered = {id: snapshot.device_names[id] for id, keys in devices if keys & measured or _diagnoses(snapshot, keys)}
    none_yet = markup.empty_state(
        "No transfer is measured here yet",
        "Measure every memory type, then ggml's own copies in a build:",
        "vkwatch run --bench transfer",
        "vkwatch run --bench ggml-transfer --bin DIR",
    )
    if not offered:
        show(none_yet)
        return []
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=420):
            keys = snapshot.facets["device"][view.choose("Device", "device", offered) or ""]
        lines = view.switch("A line for each", "lines", {"memory": "Memory type", "policy": "Policy"}, "memory")
        transfers, provenance = transfers_of(snapshot, frozenset(keys & measured))
        units = {transfer.series.test or "": transfer.series.unit or "" for transfer in transfers}
        tests, pager = view.paged(sorted(units, key=lambda test: [*TESTS, test].index(test)), _CHARTS_ON_A_PAGE)
        pager()
    badges = warning_badges((transfer.series for transfer in transfers), provenance.simulated)
    curves = {test: curves_of(snapshot, transfers, test, lines == "memory") for test in tests}
    series = snapshot.series[min(keys)]
    if lines == "policy" and any(not any(t.policies for t in transfers if t.series.test == test) for test in tests):
        why = "Where a chart's results do not say which policy lands in each memory type, it has a line for each type."
        show(notice(why, " ", markup.prose("`vkwatch run --bench transfer` records that, on the machine itself.")))
    chart_grid([(markup.chart_title(t, badges, TESTS.get(t)), bandwidth_figure(curves[t], units[t])) for t in tests])
    show(remarks(provenance) if transfers else none_yet)
    found = _diagnoses(snapshot, keys)
    for diagnosis in found:
        show(heading("Where each policy lands", gpu_summary(diagnosis.gpu)), placement_table(snapshot, diagnosis))
    if not found:
        show(heading("Where each policy lands"), unknown_memory(series.machine))
    return transfers


def _diagnoses(snapshot: Snapshot, keys: set[int]) -> list[Diagnosis]:
    """Of the device that these series share, once for each of its drivers."""
    series = snapshot.series[min(keys)]
    found = diagnoses(snapshot, series.machine)
    return [d for d in found if (d.gpu.id == series.device_id if d.gpu.id else d.gpu.name == series.device)]


def _show_verdict(view: View, snapshot: Snapshot) -> None:
    by_use = sorted(snapshot.facets["policy"].items(), key=lambda policy: -len(policy[1]))
    others = [name for name, _ in by_use if name != "default"]
    if not others or "default" not in snapshot.facets["policy"]:
        show(heading("Policy verdict"))
        return show_empty(
            "There are no two policies to judge yet",
            "Measure a model under the default and another:",
            "vkwatch run --bench llama-bench --bin DIR --model GGUF --policy default --policy prefer-host",
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(heading("Policy verdict", "against the default, on every device that has both"))
        with st.container(width=260):
            policy = view.choose("Policy", "policy", others, clears=()) or ""
    verdict = _verdict(snapshot, policy)
    return show(
        notice(tag("b", verdict.headline), " ", link("Every row", live("compare", by="policy", a="default", b=policy))),
        table(["Device", "Memory class", "Inference", "Transfers"], _verdict_rows(verdict)),
        markup.bullets([*verdict.explanations[:8], *verdict.notes]),
        machine_remarks(snapshot, (device.machine for device in verdict.devices)),
    )


def _verdict(snapshot: Snapshot, policy: str) -> Verdict:
    """It weighs every series of the fleet, which is too slow to wait for after each upload to a large store."""

    def judge() -> Verdict:
        comparison = compare(snapshot, Choice(Side(policy="default"), Side(policy=policy)))
        verdict = snapshot.verdicts[policy] = give_verdict(comparison)
        return verdict

    if policy in snapshot.verdicts:
        return snapshot.verdicts[policy]
    if policy in snapshot.earlier_verdicts and snapshot.is_large:
        put_off(judge)
        return snapshot.earlier_verdicts[policy]
    return judge()


def _verdict_rows(verdict: Verdict) -> Iterator[Sequence[object]]:
    for device in verdict.devices[:_VERDICT_ROWS]:
        if tally := device.inference or device.transfer:
            series = tally.rows[0].series
            driver = muted(names.backend_and_driver(series))
            name = join(series.device_name, driver, ratios.row_badges(tally.rows), separator=" ")
            memory_class = names.MEMORY_CLASSES.get(device.memory_class or "")
            yield name, memory_class, _tally(device.inference), _tally(device.transfer)


def _tally(tally: Tally | None) -> Markup:
    if tally is None:
        return muted("not measured")
    extremes = (tally.best, tally.worst) if tally.result != "same" else ()
    texts = (f"{row.series.test_name} {_gain(row.ratio)}" for row in extremes if row and row.ratio)
    return badge(tally.result, _TONES.get(tally.result, "plain")) + muted(*dict.fromkeys(texts))


def _gain(ratio: float) -> str:
    """A transfer can gain a thousandfold, which is hard to read as a percentage."""
    return format_change(ratio) if ratio < 10 else f"{ratio:,.0f}x"


def _csv_rows(snapshot: Snapshot, transfers: Sequence[Transfer]) -> Iterator[Sequence[object]]:
    for series, build, value, memory, policies in transfers:
        labels = ", ".join(warnings([series], snapshot.is_simulated(series.machine)))
        yield *series_fields(series), build, memory, " ".join(dict.fromkeys(policies)), value, series.unit, labels
