"""Bandwidth by size, where each policy lands, and whether a policy is worth it."""

from collections.abc import Iterator, Sequence

import streamlit as st
from markupsafe import Markup

from ...analysis.compare.sides import Side
from ...analysis.compare.verdict import Tally, Verdict
from ...analysis.memory.doctor import Diagnosis
from ...jobs.compare.stored import stored_verdict
from .. import names, ratios
from ..addresses import live
from ..bandwidth import TESTS, Transfer, curves_of, transfer_series, transfers_of
from ..figures.curves import bandwidth_figure
from ..hardware import diagnoses, gpu_summary, landings
from ..labels import machine_remarks, remarks, warning_badges, warnings
from ..markup import Tone, badge, bullets, empty_state, heading, join, link, muted, notice, table, tag
from ..snapshot import Snapshot, remembered
from .compare import compare
from .controls import View, chart_grid, show

_CHARTS_ON_A_PAGE = 4
_VERDICT_ROWS = 60
_TONES: dict[str, Tone] = {"wins": "better", "fixes": "better", "loses": "worse", "fails": "worse", "mixed": "warn"}
_CSV_HEADER = ("machine", "device", "driver", "benchmark", "test", "policy", "build", "memory", "lands_here",
               "size_bytes", "value", "unit", "labels")  # fmt: skip


def page(snapshot: Snapshot) -> None:
    view = View("memory", "Memory", "Where a buffer lands decides how fast the GPU and the CPU can reach it")
    transfers = _show_bandwidth(view, snapshot)
    _show_verdict(view, snapshot)
    view.offer(_CSV_HEADER, lambda: _csv_rows(snapshot, transfers))


def _show_bandwidth(view: View, snapshot: Snapshot) -> list[Transfer]:
    measured = transfer_series(snapshot)
    devices = sorted(snapshot.facets["device"].items(), key=lambda device: -len(device[1] & measured))
    offered = {id: snapshot.device_names[id] for id, keys in devices if keys & measured or _diagnoses(snapshot, keys)}
    none_yet = empty_state(
        "No transfer is measured here yet", "Measure every memory type, then ggml's own copies in a build:",
        "vkwatch run --bench transfer", "vkwatch run --bench ggml-transfer --bin DIR",
    )  # fmt: skip
    if not offered:
        show(none_yet)
        return []
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=420):
            keys = snapshot.facets["device"][view.choose("Device", "device", offered) or ""]
        lines = view.choose(
            "A line for each", "lines", {"memory": "Memory type", "policy": "Policy"}, buttons=True, clears=()
        )
        transfers, provenance = transfers_of(snapshot, frozenset(keys & measured))
        units = {transfer.series.test or "": transfer.series.unit or "" for transfer in transfers}
        tests, pager = view.paged(sorted(units, key=lambda test: [*TESTS, test].index(test)), _CHARTS_ON_A_PAGE)
        pager()
    badges = warning_badges((transfer.series for transfer in transfers), provenance.simulated)
    chart_grid([
        (
            tag("div", tag("b", test), badges, muted(TESTS.get(test)), class_="panel"),
            bandwidth_figure(curves_of(snapshot, transfers, test, lines == "memory"), units[test]),
        )
        for test in tests
    ])  # fmt: skip
    show(remarks(provenance) if transfers else none_yet)
    for diagnosis in _diagnoses(snapshot, keys):
        show(heading("Where each policy lands", gpu_summary(diagnosis.gpu)), landings(snapshot, diagnosis))
    return transfers


def _diagnoses(snapshot: Snapshot, keys: set[int]) -> list[Diagnosis]:
    """Of the device that these series share, once for each of its drivers."""
    series = snapshot.series[min(keys)]
    found = diagnoses(snapshot, series.machine)
    return [
        each for each in found if (each.gpu.id == series.device_id if each.gpu.id else each.gpu.name == series.device)
    ]


def _show_verdict(view: View, snapshot: Snapshot) -> None:
    by_use = sorted(snapshot.facets["policy"].items(), key=lambda policy: -len(policy[1]))
    others = {name: name for name, _ in by_use if name != "default"}
    if not others or "default" not in snapshot.facets["policy"]:
        return show(heading("Policy verdict"), empty_state(
            "There are no two policies to judge yet", "Measure a model under the default and another:",
            "vkwatch run --bench llama-bench --bin DIR --model GGUF --policy default --policy prefer-host",
        ))  # fmt: skip
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(heading("Policy verdict", "against the default, on every device that has both"))
        with st.container(width=260):
            policy = view.choose("Policy", "policy", others, clears=()) or ""
    verdict = _verdict(snapshot, policy)
    rows = (
        [
            _device(tally),
            names.MEMORY_CLASSES.get(device.memory_class or ""), _tally(device.inference), _tally(device.transfer),
        ]
        for device in verdict.devices[:_VERDICT_ROWS] if (tally := device.inference or device.transfer)
    )  # fmt: skip
    return show(
        notice(tag("b", verdict.headline), " ", link("Every row", live("compare", by="policy", a="default", b=policy))),
        table(["Device", "Memory class", "Inference", "Transfers"], rows),
        bullets([*verdict.explanations[:8], *verdict.notes]),
        machine_remarks(snapshot, (device.machine for device in verdict.devices)),
    )


@remembered
def _verdict(snapshot: Snapshot, policy: str) -> Verdict:
    return stored_verdict(snapshot.store, compare(snapshot, Side(policy="default"), Side(policy=policy), None, None))


def _device(tally: Tally) -> Markup:
    series = tally.rows[0].series
    driver = muted(names.driver_beside_device(series))
    return join([names.device_name(series), driver, ratios.row_badges(tally.rows)], " ")


def _tally(tally: Tally | None) -> Markup:
    if tally is None:
        return muted("not measured")
    ends = (
        f"{names.test_name(row.series)} {names.percent(row.ratio)}"
        for row in (tally.best, tally.worst)
        if row and row.ratio
    )
    return badge(tally.result, _TONES.get(tally.result, "plain")) + muted(
        *dict.fromkeys(ends if tally.result != "same" else ())
    )


def _csv_rows(snapshot: Snapshot, transfers: Sequence[Transfer]) -> Iterator[Sequence[object]]:
    for transfer in transfers:
        s = transfer.series
        yield (
            s.machine, s.device, s.driver, s.benchmark, s.test, s.policy, transfer.build, transfer.memory,
            " ".join(dict.fromkeys(transfer.policies)), s.size_bytes, transfer.value, s.unit,
            ", ".join(warnings([s], snapshot.is_simulated(s.machine))),
        )  # fmt: skip
