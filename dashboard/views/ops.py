"""Where a graph's time goes, and which kernel is furthest from the limit on which GPU."""

from collections import Counter
from collections.abc import Mapping, Sequence

import streamlit as st

from ...data.model.profiles import graph_key
from ...data.model.series import Series
from ...data.text import format_value, natural_order
from ..components import names, ops, panels
from ..components.addresses import live
from ..components.grid import WINDOW
from ..components.labels import machine_remarks
from ..components.markup import heading, muted, prose
from ..components.snapshot import Snapshot
from .controls import View, chart_grid, reveal, show, show_empty
from .outdated import changes_of

_DEVICES_ON_A_PAGE = 6
_OPS_ON_A_PAGE = 30
_CHARTS = 2
_LIMITS = (
    "For a few tokens, an op's limit is how fast the GPU reads memory, which `vkwatch run --bench transfer` measures; "
    "its GB/s count only its weights or its KV cache. For a batch, the limit is the graph's fastest op."
)


def page(snapshot: Snapshot) -> None:
    view = View("ops", "Ops", "Where a graph's time goes, by ggml's perf logger")
    if not snapshot.graphs:
        return show_empty(
            "No profile is stored yet",
            "Measure one, or read a log that was made with GGML_VK_PERF_LOGGER=1:",
            "vkwatch run --bench profile --bin DIR",
            "vkwatch import PROFILE.log --build b9222",
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model, test = _choose_test(view, list(snapshot.graphs.values()))
        until = view.choose_build("Up to build", "build", snapshot, snapshot.builds, "The newest", ("page",))
    graphs = ops.graphs_of(snapshot, model, test, until)
    if not graphs:
        return show_empty("This test has no profile up to that build", "Choose a later build, or none.")
    view.pin("build", snapshot.newest_id(graph.profile.build for graph in graphs))

    shown, pager = view.paged(graphs, _DEVICES_ON_A_PAGE)
    if any(graph.rates for graph in graphs):
        limits = ops.limits_table(snapshot, shown, lambda graph: view.link(graph=graph.id, ops_page=None))
        show(heading("Kernels against their limits"), ops.furthest(snapshot, graphs), limits, muted(prose(_LIMITS)))
        pager()
    _show_graph(view, snapshot, graphs, ops.ops_of(snapshot, model, test))
    return view.offer_link_and_csv(ops.CSV_HEADER, lambda: ops.csv_rows(snapshot, graphs))


def _choose_test(view: View, graphs: Sequence[Series]) -> tuple[str | None, str | None]:
    """By default, the model that most devices have, and generation, whose limit is measured."""
    clears = ("page", "ops_page", "graph", "op")
    models = Counter(series.model or names.UNNAMED for series in graphs)
    model = view.choose(
        "Model", "model", sorted(models, key=natural_order), max(models, key=models.__getitem__), (*clears, "test")
    )
    tests = sorted({s.test or names.UNNAMED for s in graphs if (s.model or names.UNNAMED) == model}, key=natural_order)
    test = view.choose("Test", "test", tests, next((name for name in tests if name.startswith("tg")), None), clears)
    return None if model == names.UNNAMED else model, None if test == names.UNNAMED else test


def _show_graph(view: View, snapshot: Snapshot, graphs: Sequence[ops.Graph], all_ops: Mapping[int, Series]) -> None:
    asked = {graph_key(snapshot.known[key]) for key in snapshot.find_series(st.query_params.get_all("graph")).values()}
    graph = next((each for each in graphs if graph_key(each.profile.series) in asked), graphs[0])
    profile, series = graph.profile, graph.profile.series
    timings = sorted(profile.ops.values(), key=lambda timing: -timing.graph_microseconds)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(heading("Each op", profile.build.name, f"{format_value(profile.microseconds, 'µs')} in all"))
        with st.container(width=420):
            offered = {each.id: _label(snapshot, each.profile.series) for each in graphs}
            view.select("Device", "graph", offered, graph.id, clears=("ops_page",))
    listed, pager = view.paged(timings, _OPS_ON_A_PAGE, "ops_page")
    build, mainline = snapshot.build_keys.get(profile.build), snapshot.machines[series.machine].builds
    recent = mainline[: mainline.index(build) + 1][-WINDOW:] if build in mainline else []
    keys = snapshot.find_series(timing.series.id for timing in listed)
    found = snapshot.histories_at(keys.values(), recent)
    histories = {id: found[key] for id, key in keys.items()}
    show(ops.ops_table(graph, listed, histories, lambda name: view.link(op=name)))
    pager()

    with st.container(horizontal=True, vertical_alignment="bottom", key="history"):
        show(heading("History", "µs a call, across builds and devices"))
        with st.container(width=620):
            retired = sorted({each.op or "" for each in all_ops.values()} - profile.ops.keys())
            op = view.choose(
                "Op", "op", [*(timing.series.op or "" for timing in timings), *retired], clears=("charts_page",)
            )
    _show_history(view, snapshot, {key: each for key, each in all_ops.items() if each.op == op}, series)
    show(machine_remarks(snapshot, [series.machine]))


def _label(snapshot: Snapshot, series: Series) -> str:
    return ", ".join(filter(None, (ops.graph_name(snapshot, series), series.test)))


def _show_history(view: View, snapshot: Snapshot, lines: Mapping[int, Series], first: Series) -> None:
    """A chart for each device that has the op, starting with the device of `first`."""
    device = names.device_key(first)
    found = sorted(panels.group_panels(snapshot, lines), key=lambda panel: names.device_key(lines[panel[0]]) != device)
    shown, pager = view.paged(found, _CHARTS, "charts_page")
    snapshot.histories([key for panel in shown for key in panel])  # one scan of the store for all
    changes, charts = changes_of(snapshot), []
    for panel in shown:
        title = panels.panel_title(snapshot, panel, snapshot.is_simulated(lines[panel[0]].machine), live)
        charts.append((title, panels.timeline_of(snapshot, panel, changes, live).draw(290)))
    chart_grid(charts)
    pager()
    if "op" in st.query_params:
        reveal("history", st.query_params["op"])
