"""What `vkwatch run` prints: a line for each process, then a summary."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from ...analysis.profile.names import parse_op
from ...data.model.devices import short_name
from ...data.model.runs import Build, Measurement, Run
from ...data.model.series import USUAL_SETTINGS
from ...data.model.value import build_value
from ...data.text import format_bytes, format_settings, format_value
from ...jobs.measure.collect import Progress
from ..options.common import print_table, print_text, say

_LOG_LINES = 8
_LARGEST_KERNELS = 3
_FIGURES_IN_A_LINE = 4
_ADVICE = {
    "cpu_fallback": "\nEither this build has no Vulkan backend or it found no device. `vkwatch doctor` lists them.",
    "timeout": "\nIf it was only slow, allow more seconds with --timeout.",
}

Results = list[tuple[float | None, Run]]  # each run, with its figure


class _Row(NamedTuple):
    build: str
    device: str
    backend: str
    policy: str
    model: str
    settings: str
    test: str
    unit: str


def say_progress(progress: Progress) -> None:
    run = progress.run
    figures = [f"{m.subject.test} {format_value(m.value, m.subject.unit)}" for m in _shown(run) if m.value is not None]
    result = ", ".join(figures) if len(figures) <= _FIGURES_IN_A_LINE else f"{len(figures)} figures"
    subject = run.measurements[0].subject
    if subject.op:
        result = f"the times of {len(run.measurements)} ops"
    cut_from = subject.model and subject.model.slice and subject.model.slice.model
    about = ", ".join(filter(None, (_name(run.build), run.policy.name, cut_from)))
    eta = timedelta(seconds=round(progress.seconds_left))
    say(f"[{progress.done}/{progress.total}] ETA {eta}  {about}: {run.failure.kind if run.failure else result}")


def say_failures(runs: Sequence[Run]) -> None:
    """Each fault once, with the end of its log."""
    faults = {(run.failure.kind, run.failure.signature): (run, run.failure) for run in runs if run.failure}
    for run, failure in faults.values():
        headline = f"\n{_name(run.build) or 'The run'} failed, {failure.kind}: {failure.signature}"
        log = [] if failure.kind == "cpu_fallback" else failure.log.splitlines()[-_LOG_LINES:]  # it ends as any other
        say("\n    ".join([headline, *log]) + _ADVICE.get(failure.kind, ""))


def print_summary(runs: Sequence[Run]) -> None:
    """Each build's value over these runs. What all rows share is said once, above them."""
    table: dict[_Row, dict[int | None, Results]] = defaultdict(lambda: defaultdict(list))
    graphs: dict[_Row, dict[tuple[str, float], list[float | None]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        is_wrong = run.failure and run.failure.kind == "wrong_output"  # as in the store, none of its figures count
        for m in _shown(run):
            if m.subject.op:
                graphs[_row(run, m)][m.subject.op, m.subject.calls or 1].append(m.value)
            else:
                table[_row(run, m)][m.subject.size_bytes].append((None if is_wrong else m.value, run))
    found = {
        name: {getattr(row, name) for row in (*table, *graphs)} for name in _Row._fields if name not in ("test", "unit")
    }
    shared = {name: values.pop() for name, values in found.items() if len(values) == 1}
    for name, value in {"machine": runs[0].machine, **shared}.items():
        if value:
            print_text(f"{name}: {value}")
    print_text()

    blank = dict.fromkeys(shared, "")
    if sizes := sorted({size for cells in table.values() for size in cells if size}):
        columns = [format_bytes(size) for size in sizes]
        rows = [[*row._replace(**blank), *(_value(cells[size]) for size in sizes)] for row, cells in table.items()]
    else:
        columns = ["median", "range", "runs"]
        rows = [[*row._replace(**blank), _value(cells[None]), *_spread(cells[None])] for row, cells in table.items()]
    if rows:
        print_table([*_Row._fields, *columns], rows, right=columns)
    if rows and graphs:
        print_text()
    if graphs:
        profiles = [[*row._replace(**blank, unit=""), *_profile_cells(ops)] for row, ops in graphs.items()]
        print_table([*_Row._fields, "ms in ops", "largest kernels"], profiles, right=["ms in ops"])
        print_text("\n`vkwatch results --bench profile` lists every op.")
    for note in dict.fromkeys(run.note for run in runs if run.note):
        print_text(f"\nNote: {note}")


def _profile_cells(ops: Mapping[tuple[str, float], Sequence[float | None]]) -> tuple[str, str]:
    kernels: dict[str, float] = defaultdict(float)
    for (op, calls), values in ops.items():
        kernels[parse_op(op).kernel] += calls * (build_value(values) or 0)
    total = sum(kernels.values())
    largest = sorted(kernels, key=kernels.__getitem__, reverse=True)[:_LARGEST_KERNELS]
    return format_value(total / 1000), ", ".join(f"{name} {kernels[name] / (total or 1):.0%}" for name in largest)


def _shown(run: Run) -> list[Measurement]:
    return [m for m in run.measurements if m.subject.measure.has_direction]


def _name(build: Build) -> str:
    return "" if build == Build() else build.name


def _row(run: Run, measurement: Measurement) -> _Row:
    subject = measurement.subject
    device, model = subject.device, subject.model
    software = ", a software device" if device and device.memory_class == "software" else ""
    usual = USUAL_SETTINGS | {"n_gpu_layers": "999", "load_mode": "mmap"}
    if "-t" not in (run.command or "").split():
        usual["n_threads"] = subject.settings.get("n_threads", "")
    # A transfer's settings leave out the memory type that the policy itself lands in.
    settings = subject.settings | {name: str(value) for name, value in measurement.extra.items() if name == "memory"}
    return _Row(
        build=_name(run.build),
        device=short_name(device.name) + software if device else "",
        backend=subject.backend or "",
        policy=run.policy.name,
        model=(model.label or model.file or "") if model else "",
        settings=format_settings({name: value for name, value in settings.items() if usual.get(name) != value}),
        test=subject.test or "",
        unit=subject.unit or "",
    )


def _value(results: Results) -> str:
    value = build_value(figure for figure, _ in results)
    failures = sorted({run.failure.kind for figure, run in results if run.failure and figure is None})
    return ", ".join(failures if value is None else [format_value(value), *failures])


def _spread(results: Results) -> tuple[str, int]:
    values = [figure for figure, _ in results if figure is not None]
    return f"{format_value(min(values))} to {format_value(max(values))}" if len(values) > 1 else "", len(results)
