"""A comparison across devices: who gains, who loses, and what has not been tried."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ...data.model.devices import short_name
from ...data.model.hardware import MemoryClass
from ...data.model.samples import Sample
from ...data.model.series import Series
from ...data.text import format_change, listed
from ..memory.copies import Projection, project_copies, projection_text
from ..profile.breakdown import Breakdown, moved_kernels
from ..profile.text import format_time
from .bandwidth import explain_speeds
from .rows import MOVED, Comparison, Row

Result = Literal[
    "wins", "loses", "mixed", "same", "fails", "both fail", "fixes", "may win", "may lose", "may be mixed", "unknown"
]

HARDWARE_CLASSES: tuple[MemoryClass, ...] = ("uma", "full_bar", "small_bar", "no_bar")
TRANSFER_BENCHMARKS = ("transfer", "ggml-transfer")


class Tally(NamedTuple):
    """How B does in some rows, with the row that shows it best and the one that shows it worst."""

    result: Result
    rows: list[Row]
    best: Row | None
    worst: Row | None


class DeviceVerdict(NamedTuple):
    machine: str
    device: str | None
    driver: str | None
    policy: str | None  # None where the policy is what is compared
    memory_class: MemoryClass | None
    inference: Tally | None
    transfer: Tally | None

    @property
    def name(self) -> str:
        return short_name(self.device) if self.device else self.machine

    @property
    def result(self) -> Result:
        """Real models decide. Transfers count only where there are none."""
        return next(tally.result for tally in (self.inference, self.transfer) if tally)


class Verdict(NamedTuple):
    headline: str
    devices: list[DeviceVerdict]
    untested: list[MemoryClass]  # with no result on a model
    notes: list[str]  # plain sentences: the gaps in the evidence
    explanations: list[str]  # plain sentences: speeds that a bandwidth accounts for, and what transfers are worth
    projections: list[Projection]  # of transfers onto models


def give_verdict(comparison: Comparison) -> Verdict:
    a, b = comparison.a, comparison.b
    groups: dict[tuple[str | None, ...], list[Row]] = defaultdict(list)
    for row in comparison.rows:
        policy = row.series.policy if a.policy == b.policy else None
        series = _device_series(row)
        groups[policy, series.machine, series.device_id, series.driver].append(row)
    only_b = [b.series for _, b in comparison.left_out if b and b.values]
    devices = [_device_verdict(rows, policy, only_b) for (policy, *_), rows in groups.items()]
    tested = {device.memory_class for device in devices if device.inference}
    untested: list[MemoryClass] = [name for name in HARDWARE_CLASSES if name not in tested]
    projected = project_copies([*((row.a, row.b) for row in comparison.rows), *comparison.left_out])
    explanations = [*(projection_text(device, b.name) for device in projected), *explain_speeds(comparison)]
    speeds = _headline(a.name, b.name, devices) if devices or not comparison.breakdowns else "Only ops were timed."
    headline = " ".join([speeds, *_moved_ops(comparison.breakdowns), *_moved_outside(comparison.breakdowns)])
    notes = list(_gaps(devices, untested, a.policy != b.policy))
    projections = [projection for device in projected for projection in device]
    return Verdict(headline, devices, untested, notes, list(dict.fromkeys(explanations)), projections)


def _device_series(row: Row) -> Series:
    """B's, unless only A's names a driver, as where B is another backend."""
    return row.a.series if row.a and row.a.series.driver and not row.series.driver else row.series


def _device_verdict(rows: list[Row], policy: str | None, only_b: Sequence[Series]) -> DeviceVerdict:
    series = _device_series(rows[0])
    memory_class: MemoryClass | None = next(filter(None, (row.series.memory_class for row in rows)), None)
    inference = _tally([row for row in rows if row.series.benchmark not in TRANSFER_BENCHMARKS], only_b)
    transfer = _tally([row for row in rows if row.series.benchmark in TRANSFER_BENCHMARKS], only_b)
    return DeviceVerdict(series.machine, series.device, series.driver, policy, memory_class, inference, transfer)


def _tally(rows: list[Row], only_b: Sequence[Series]) -> Tally | None:
    if not rows:
        return None
    answers = {row.answer for row in rows}
    fixes = any(row.a and not row.a.values and row.b and row.b.values for row in rows)
    # A program that crashes does not name the cases that it had still to run, so B's have no partner.
    unnamed = {(row.series.machine, row.series.benchmark) for row in rows if not (row.b or row.series.test)}
    fixes = fixes or any((series.machine, series.benchmark) in unnamed for series in only_b)
    result: Result = "same" if answers == {"same"} else _hint(rows)
    failing = [row for row in rows if row.b and row.b.failures]
    if any(_faults(row.b) - _faults(row.a) for row in failing):
        result = "fails"
    elif "slower" in answers:
        result = "mixed" if "faster" in answers or fixes else "loses"
    elif failing:
        result = "both fail"
    elif fixes:
        result = "fixes"
    elif "faster" in answers:
        result = "wins"
    shown = [row for row in rows if row.answer in MOVED] or [row for row in rows if row.ratio]
    shown.sort(key=lambda row: row.ratio or 0)
    return Tally(result, rows, shown[-1] if shown else None, shown[0] if shown else None)


def _faults(side: Sample | None) -> set[str]:
    """Its signatures. That of wrong output lists ops or paths, so it counts word by word: mending some adds none."""
    faults = set()
    for failure in side.failures if side else ():
        faults.update(re.findall(r"\w+", failure.signature) if failure.kind == "wrong_output" else [failure.signature])
    return faults


def _hint(rows: Sequence[Row]) -> Result:
    """Most reports have one run a side. That proves little, but says where to measure again."""
    ratios = [row.ratio for row in rows if row.ratio and row.is_suggestive]
    gains, losses = any(ratio > 1 for ratio in ratios), any(ratio < 1 for ratio in ratios)
    if gains:
        return "may be mixed" if losses else "may win"
    return "may lose" if losses else "unknown"


def _headline(a: str, b: str, devices: Sequence[DeviceVerdict]) -> str:
    rows = (row for device in devices for tally in (device.inference, device.transfer) if tally for row in tally.rows)
    kinds = {failure.kind for row in rows if row.b for failure in row.b.failures}
    fails = "gives wrong output" if kinds == {"wrong_output"} else "fails"
    phrases: dict[Result, str] = {
        "fails": f"{fails} on",
        "both fail": f"{fails}, as {a} does, on",
        "loses": "loses on",
        "mixed": "both wins and loses on",
        "wins": "wins on",
        "fixes": f"runs where {a} fails on",
        "same": "is level on",
        "may lose": "may lose on",
        "may be mixed": "may both win and lose on",
        "may win": "may win on",
        "unknown": "is undecided on",
    }
    parts = []
    for result, phrase in phrases.items():
        names = list(dict.fromkeys(_name(device, devices) for device in devices if device.result == result))
        if names:
            parts.append(f"{phrase} {listed(names) if len(names) <= 2 else f'{len(names)} devices'}")
    return f"Against {a}, {b} {'; '.join(parts)}." if parts else f"{a} and {b} have no test in common."


def _moved_ops(breakdowns: Sequence[Breakdown]) -> list[str]:
    """Each kernel that moved, by the graph in which it moved the most time."""
    found = [(kernel, each) for each in breakdowns for kernel in moved_kernels(each)]
    examples: dict[str, dict[str, str]] = {
        verdict: {} for verdict in ("slower", "likely slower", "faster", "likely faster")
    }
    for kernel, each in sorted(found, key=lambda pair: -abs(pair[0].added) / pair[1].a.microseconds):
        where = f" in {each.b.series.test}" if each.b.series.test else ""
        examples[kernel.verdict].setdefault(
            kernel.name, f"{kernel.name} ({format_change(kernel.b / kernel.a)} time{where})"
        )
    sentences = [
        f"{word.capitalize()} ops: {listed(list(own.values()), most=4)}." for word, own in examples.items() if own
    ]
    return sentences or (["No op clearly moved."] if breakdowns else [])


def _moved_outside(breakdowns: Sequence[Breakdown]) -> list[str]:
    """The largest loss and the largest gain. Either can outweigh all the ops."""
    outside, examples = [(each.outside, each.b.series.test) for each in breakdowns if each.outside], []
    for verdict in ("slower", "faster"):
        if moved := [(part.added, test) for part, test in outside if part.verdict == verdict]:
            added, test = max(moved, key=lambda pair: abs(pair[0]))
            examples.append(f"{format_time(added)} in {test}")
    return [f"Time outside ops: {listed(examples)}."] if examples else []


def _name(device: DeviceVerdict, devices: Sequence[DeviceVerdict]) -> str:
    """The device's name, with whatever tells it from a namesake that has another result."""
    rivals = [other for other in devices if other.name == device.name and other.result != device.result]
    own = {field: getattr(device, field) for field in ("machine", "driver", "policy")}
    telling = [value for field, value in own.items() if value and any(getattr(r, field) != value for r in rivals)]
    return device.name + (f" ({', '.join(telling)})" if telling else "")


def _gaps(devices: Sequence[DeviceVerdict], untested: Sequence[MemoryClass], of_policies: bool) -> Iterator[str]:
    """Memory classes matter to a policy. To a build or a driver, they would be noise."""
    synthetic = [name for name in untested if any(device.memory_class == name for device in devices)]
    nothing = [name for name in untested if name not in synthetic]
    unclassed = list(dict.fromkeys(device.name for device in devices if device.memory_class is None))
    if of_policies and devices and nothing:
        yield f"No evidence yet for these memory classes: {', '.join(nothing)}."
    if synthetic:
        yield f"Only transfers were measured on {listed(synthetic)}. A gain there may not carry over to a model."
    if of_policies and unclassed:
        yield f"The memory class of {listed(unclassed, most=5)} was not recorded, so it counts for none."
    if devices and all(device.memory_class == "software" for device in devices):
        yield "Only software devices were measured, which says nothing about a GPU."
