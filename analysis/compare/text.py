"""A comparison and its verdict as tables, Markdown and JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.text import format_change, format_settings, format_value, markdown_table, markdown_text
from .rows import Comparison, Row
from .thresholds import THRESHOLDS
from .verdict import DeviceVerdict, Tally, Verdict

_CONFIDENCE = 1 - THRESHOLDS.false_alarms
_LONG_TABLE = 40
_LONG_SWEEP = 12


class Table(NamedTuple):
    """Plain text throughout."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    right: list[str]  # the columns that align right

    @property
    def highlights(self) -> list[list[str]]:
        """Of a long table, the rows that show a difference. A sweep over sizes is long sooner than one of models."""
        is_long = len(self.rows) > (_LONG_TABLE if "Model" in self.header else _LONG_SWEEP)
        return [row for row in self.rows if not is_long or row[-1] not in ("same", "unknown")]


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


def summary(comparison: Comparison) -> str:
    """Such as "b2 against b1: 2 slower, 5 same"."""
    answers = Counter(row.answer for row in comparison.rows)
    counts = [f"{answers[a]} {a}" for a in ("failed", "slower", "faster", "same", "unknown") if answers[a]]
    return f"{comparison.b.name} against {comparison.a.name}: {', '.join(counts) or 'no test in common'}"


def legend(comparison: Comparison) -> str:
    return (
        f"Values are medians, and a run is one process. A positive speed favours {comparison.b.name}. The intervals "
        f'hold together {_CONFIDENCE:.0%} of the time or more. "same" means within {comparison.margin * 100:g}%.'
    )


def comparison_markdown(comparison: Comparison, verdict: Verdict) -> str:
    """For a pull request."""
    parts = [f"### {markdown_text(summary(comparison))}"]
    if verdict.devices:
        table = verdict_table(verdict)
        parts.append(f"**Verdict.** {markdown_text(table.caption)}")
        parts += [markdown_table(table.header, table.rows)] if len(table.rows) > 1 else []
    for table in comparison_tables(comparison):
        parts.append(markdown_text(table.caption))
        if shown := table.highlights[:_LONG_TABLE]:
            parts.append(markdown_table(table.header, shown, table.right))
        if shown != table.rows:
            whole = markdown_table(table.header, table.rows, table.right)
            parts.append(f"<details><summary>All {len(table.rows)} rows</summary>\n\n{whole}\n\n</details>")
    remarks = [*verdict.explanations, *comparison.notes, *verdict.notes]
    parts.append("\n".join(f"- {markdown_text(remark)}" for remark in remarks))
    parts.append(f"<sub>{markdown_text(legend(comparison))}</sub>")
    return "\n\n".join(part for part in parts if part)


def comparison_json(comparison: Comparison, verdict: Verdict) -> dict[str, Any]:
    return {
        "a": comparison.a._asdict(),
        "b": comparison.b._asdict(),
        "confidence": _CONFIDENCE,
        "margin": comparison.margin,
        "rows": [_row_json(row) for row in comparison.rows],
        "left_out": [_row_json(Row(a, b, "unknown")) for a, b in comparison.left_out],
        "notes": comparison.notes,
        "verdict": {
            "headline": verdict.headline,
            "devices": [_device_json(device) for device in verdict.devices],
            "untested_classes": verdict.untested,
            "explanations": verdict.explanations,
            "notes": verdict.notes,
        },
    }


def _table(comparison: Comparison, benchmark: str, rows: Sequence[Row]) -> Table:
    a, b = comparison.a, comparison.b
    described = [_describe(row.series) for row in rows]
    properties = {name: [each[name] or "" for each in described] for name in described[0]}
    if a.build is None and b.build is None and benchmark != "transfer":
        properties["Build"] = [next(side.build.name for side in (row.b, row.a) if side) for row in rows]
    if len(set(zip(properties["Model"], properties["Weights"], strict=True))) == len(set(properties["Model"])):
        del properties["Weights"]  # the labels tell the models apart
    for name, compared in (("Policy", a.policy != b.policy), ("Driver", a.driver != b.driver)):
        if compared:
            del properties[name]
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
    tests, results = [row.series.test_name for row in rows], [row.answer for row in rows]
    columns = [*own.items(), ("Test", tests), *figures, ("Result", results)]
    return _from_columns(" · ".join([benchmark, *shared]), columns, [name for name, _ in figures])


def _describe(series: Series) -> dict[str, str | None]:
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


def _device_json(device: DeviceVerdict) -> dict[str, Any]:
    inference, transfer = (tally and tally.result for tally in (device.inference, device.transfer))
    return device._asdict() | {"result": device.result, "inference": inference, "transfer": transfer}


def _row_json(row: Row) -> dict[str, Any]:
    return row.series.as_json() | {
        "better": row.series.better,
        "a": _sample_json(row.a),
        "b": _sample_json(row.b),
        "ratio": row.ratio,
        "interval": row.ratio and [row.low, row.high],
        "verdict": row.answer,
        "basis": row.basis,
        "simulated": row.simulated,
    }


def _sample_json(sample: Sample | None) -> dict[str, Any] | None:
    if sample is None:
        return None
    failures = sample.failures
    return {
        "build": sample.build.name,
        "commit": sample.build.commit,
        "build_number": sample.build.number,
        "policy": sample.series.policy,
        "driver": sample.series.driver,
        "value": sample.value,
        "values": sample.values,
        "runs": len(sample.processes),
        "failed_runs": len(failures),
        "set_aside_runs": sample.set_aside,
        "failure": failures[-1].kind if failures else None,
    }
