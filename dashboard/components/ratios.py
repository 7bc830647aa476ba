"""A comparison's rows as a table with their intervals, and the sweeps that they hold."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from ...analysis.compare.rows import Comparison, Row
from ...analysis.compare.sides import varied
from ...data.model.runs import Build
from ...data.model.samples import Sample
from ...data.model.series import USUAL_SETTINGS, Series
from ...data.model.test_names import parse_test
from ...data.text import counted, format_change, format_settings
from ..figures.style import cut
from .addresses import Address
from .labels import SERIES_COLUMNS, series_cells, warning_badges, warnings
from .markup import Tone, badge, extent_of, interval_bar, join, muted, table, tag
from .snapshot import Snapshot
from .spreadsheet import SERIES_FIELDS, series_fields

# In the order of a table: bad news before good.
TONES: dict[str, Tone] = {
    "failed": "worse",
    "slower": "worse",
    "likely slower": "worse",
    "faster": "better",
    "likely faster": "better",
    "unknown": "plain",
    "same": "plain",
}
_SIDE_FIELDS = ("a", "b", "a_build", "b_build", "a_value", "b_value", "unit", "a_runs", "b_runs")
CSV_HEADER = (*SERIES_FIELDS, *_SIDE_FIELDS, "speed_ratio", "low", "high", "answer", "labels")


class Sweep(NamedTuple):
    """Rows that differ in one size alone."""

    over: str  # with its unit
    subject: str
    rows: dict[int, Row]  # by that size


def interval_text(row: Row) -> str | None:
    return f"{format_change(row.low)} to {format_change(row.high)}" if row.low and row.high else None


def ratio_table(snapshot: Snapshot, comparison: Comparison, rows: Sequence[Row], address: Address) -> Markup:
    extent = extent_of(row.ratio for row in rows)

    def cells(row: Row) -> list[object]:
        tone, ratio = TONES[row.answer], row.ratio
        build = next(side.build for side in (row.b, row.a) if side)
        bar = ratio and interval_bar(ratio, row.low or ratio, row.high or ratio, extent, tone)
        return [
            *series_cells(snapshot, row.series, address, varied(comparison.a, comparison.b)),
            None if comparison.a.build or build == Build() else build.name,
            _side(row.a),
            _side(row.b),
            ratio and tag("b", format_change(ratio)),
            ratio and muted(interval_text(row)),
            bar,
            badge(row.answer, tone),
        ]

    a, b = f"A: {side_name(comparison, 0, rows)}", f"B: {side_name(comparison, 1, rows)}"
    header = [*SERIES_COLUMNS, "Build", a, b, "Speed", "Interval", "", "Answer"]
    return table(header, map(cells, rows), (a, b, "Speed", "Interval"), wide=True)


def side_name(comparison: Comparison, index: int, rows: Sequence[Row]) -> str:
    """A side that was asked for by its hash goes by its build number."""
    side = (comparison.a, comparison.b)[index]
    sample: Sample | None = next(filter(None, ((row.a, row.b)[index] for row in rows)), None)
    return cut(side.policy or side.driver or side.backend or (sample.build.name if sample else side.name), 24)


def row_badges(rows: Sequence[Row]) -> Markup:
    return warning_badges((row.series for row in rows), any(row.simulated for row in rows))


def _side(sample: Sample | None) -> Markup | None:
    if sample is None:
        return None
    value = sample.value
    failed = f"{len(sample.failures)} failed" if sample.failures else None
    figure = None if value is None else sample.series.measure.format(value)
    return tag("span", join(figure, failed, separator=", "), title=counted(len(sample.processes), "run"))


def csv_rows(comparison: Comparison) -> Iterator[Sequence[object]]:
    for row in comparison.rows:
        series, samples = row.series, (row.a, row.b)
        builds = (sample and sample.build.name for sample in samples)
        values = (sample and sample.value for sample in samples)
        runs = (sample and len(sample.processes) for sample in samples)
        sides = comparison.a.name, comparison.b.name, *builds, *values, series.unit, *runs
        labels = ", ".join(warnings([series], row.simulated))
        yield *series_fields(series), *sides, row.ratio, row.low, row.high, row.answer, labels


def find_sweeps(rows: Sequence[Row]) -> list[Sweep]:
    """The longest first."""
    sweeps: dict[object, Sweep] = {}
    for row in rows:
        s = row.series
        workload = s.machine, s.device_id, s.driver, s.policy, s.benchmark, s.model_id
        for over, size, test, settings in _sizes(s):
            subject = f"{test} {format_settings(settings)}".strip()
            sweeps.setdefault((workload, over, subject), Sweep(over, subject, {})).rows[size] = row
    return sorted((sweep for sweep in sweeps.values() if len(sweep.rows) > 1), key=lambda sweep: -len(sweep.rows))


def _sizes(series: Series) -> Iterator[tuple[str, int, str, dict[str, str]]]:
    """Each size that a series has, with the test and the settings that remain without it."""
    test, settings, tokens = series.test or "", series.settings, parse_test(series.test)
    if tokens is None:
        return
    over, size = ("prompt size (tokens)", tokens.prompt) if tokens.prompt else ("reply size (tokens)", tokens.generated)
    yield over, size, test.replace(str(size), "N", 1), settings
    yield "depth (tokens)", tokens.depth, tokens._replace(depth=0).name, settings
    for name, over in (("n_batch", "batch size (tokens)"), ("n_ubatch", "micro-batch size (tokens)")):
        if re.fullmatch(r"\d{1,9}", batch := settings.get(name, USUAL_SETTINGS[name])):
            yield over, int(batch), test, {key: value for key, value in settings.items() if key != name}
