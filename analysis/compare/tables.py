"""A comparison's rows and its verdict as tables of plain text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...data.model.runs import Build
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.text import format_change, format_settings, format_value
from .rows import Comparison, Row
from .sides import varied
from .verdict import Tally, Verdict

LONG_TABLE = 40
_LONG_SWEEP = 12


class Table(NamedTuple):
    """Plain text throughout."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    right: list[str]  # the columns that align right

    @property
    def moved(self) -> list[list[str]]:
        return [row for row in self.rows if row[-1] not in ("same", "unknown")]

    @property
    def highlights(self) -> list[list[str]]:
        """Of a long table, the rows that show a difference. A sweep over sizes is long sooner than one of models."""
        return self.moved if len(self.rows) > (LONG_TABLE if "Model" in self.header else _LONG_SWEEP) else self.rows


def comparison_tables(comparison: Comparison) -> list[Table]:
    """One for each benchmark. As in compare-llama-bench.py, only what varies between rows gets a column."""
    benchmarks: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(comparison.rows, key=lambda row: row.series.model is None):
        benchmarks[row.series.benchmark].append(row)
    return [_table(comparison, benchmark, rows) for benchmark, rows in benchmarks.items()]


def verdict_table(verdict: Verdict) -> Table:
    machines = len({device.machine for device in verdict.devices}) > 1
    policies = len({device.policy for device in verdict.devices}) > 1
    columns = {
        "Machine": [device.machine if machines else "" for device in verdict.devices],
        "GPU": [device.name if device.device else "not recorded" for device in verdict.devices],
        "Driver": [device.driver or "" for device in verdict.devices],
        "Policy": [(policies and device.policy) or "" for device in verdict.devices],
        "Memory class": [device.memory_class or "not recorded" for device in verdict.devices],
        "Models": [_tally_text(device.inference) for device in verdict.devices],
        "Transfers": [_tally_text(device.transfer) for device in verdict.devices],
    }
    return _from_columns(verdict.headline, [(name, cells) for name, cells in columns.items() if any(cells)], [])


def _tally_text(tally: Tally | None) -> str:
    """Such as "mixed: tg128 -11.0% to pp1024 +99.0%"."""
    if tally is None:
        return "not measured"
    ends = dict.fromkeys(f"{row.series.test_name} {_change(row.ratio)}" for row in (tally.worst, tally.best) if row)
    return f"{tally.result}: {' to '.join(ends)}" if ends and tally.result != "same" else tally.result


def _table(comparison: Comparison, benchmark: str, rows: Sequence[Row]) -> Table:
    a, b = comparison.a, comparison.b
    described = [describe(_shared(row)) for row in rows]
    properties = {name: [each[name] or "" for each in described] for name in described[0]}
    if a.build is None and b.build is None and benchmark != "transfer":
        builds = [next(side.build for side in (row.b, row.a) if side) for row in rows]
        any_is_known = any(build != Build() for build in builds)
        properties["Build"] = [build.name if any_is_known else "" for build in builds]
    if len(set(zip(properties["Model"], properties["Weights"], strict=True))) == len(set(properties["Model"])):
        del properties["Weights"]  # the labels tell the models apart
    for axis in set(varied(a, b)) - {"flags"}:
        del properties[axis.title()]
    if "Backend" in properties and any(row.a and row.a.series.backend != row.series.backend for row in rows):
        properties["Backend"] = [" / ".join(s.series.backend or "?" for s in (row.a, row.b) if s) for row in rows]
    own = {name: cells for name, cells in properties.items() if len(set(cells)) > 1 or (name == "Model" and cells[0])}
    shared = [f"{name}: {cells[0]}" for name, cells in properties.items() if name not in own and cells[0]]
    units = {row.series.unit for row in rows} - {None}
    unit = f"{next(iter(units))} " if len(units) == 1 else ""
    name_a, name_b = (a.name, b.name) if a.name != b.name else (f"{a.name} (A)", f"{b.name} (B)")
    figures = [
        (unit + name_a, [_value(row.a, not unit) for row in rows]),
        (unit + name_b, [_value(row.b, not unit) for row in rows]),
        ("Speed", [_change(row.ratio) for row in rows]),
        ("Interval", [f"{_change(row.low)} to {_change(row.high)}" if row.ratio else "" for row in rows]),
        ("Runs", [" / ".join(str(len(side.processes) if side else 0) for side in (row.a, row.b)) for row in rows]),
    ]
    if any(row.projected for row in rows):
        figures.append(("Projected", [_change(row.projected) for row in rows]))
    tests, results = [row.series.test_name for row in rows], [row.answer for row in rows]
    columns = [*own.items(), ("Test", tests), *figures, ("Result", results)]
    return _from_columns(" · ".join([benchmark, *shared]), columns, [name for name, _ in figures])


def _shared(row: Row) -> Series:
    """B's series, less the settings that A lacks, and with A's device where B's backend has no driver."""
    if not (row.a and row.b):
        return row.series
    a, b = row.a.series, row.b.series
    where = a if a.driver and not b.driver else b
    return replace(b, device=where.device, driver=where.driver, settings=dict(a.settings.items() & b.settings.items()))


def describe(series: Series) -> dict[str, str | None]:
    device = {"GPU": series.device and series.device_name, "Backend": series.backend, "Driver": series.driver}
    model = {"Model": series.model, "Weights": series.model_id, "Settings": format_settings(series.settings)}
    return {"Machine": series.machine, **device, "Policy": series.policy, **model}


def _from_columns(caption: str, columns: Sequence[tuple[str, Sequence[str]]], right: list[str]) -> Table:
    rows = [list(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    return Table(caption, [name for name, _ in columns], rows, right)


def _change(ratio: float | None) -> str:
    return format_change(ratio) if ratio else ""


def _value(sample: Sample | None, with_unit: bool) -> str:
    if sample is None:
        return "not run"
    failures = sample.failures
    if sample.value is None:
        return failures[-1].kind
    text = format_value(sample.value, sample.series.unit if with_unit else None)
    return f"{text} ({len(failures)} {failures[-1].kind})" if failures else text
