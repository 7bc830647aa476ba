"""`vkwatch run`: measure, store, and follow up what surprises."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from typer import Option

from ..collectors.builds.choose import choose_revisions, labelled
from ..collectors.builds.source import BuildSource, Revision
from ..data.errors import VkwatchError
from ..data.runs import Run, Subject
from ..data.series import USUAL_SETTINGS
from ..data.text import format_bytes, format_value
from ..jobs.collect import Progress, collect, plan
from .common import Db, Json, open_store, print_json, print_table, print_text, say
from .workload import Measuring, split_commas, with_measuring

_LOG_LINES = 8


@with_measuring
def command(
    measuring: Measuring,
    rev: Annotated[
        list[str] | None, Option(help="Commits, tags, branches, ranges (A..B, without A) or WORKTREE. Default: HEAD.")
    ] = None,
    every: Annotated[int, Option(min=1, help="Only every Nth of those, counted from the newest.")] = 1,
    last: Annotated[int | None, Option(min=1, help="Only the newest N; with one revision, N that end at it.")] = None,
    patch: Annotated[Path | None, Option(help="Measure each revision with this patch, as a variant.")] = None,
    label: Annotated[str | None, Option(help="Store the results as a variant with this name.")] = None,
    processes: Annotated[int | None, Option(min=1, help="Separate processes for each point. Default: 3.")] = None,
    confirm: Annotated[bool, Option(help="Measure a surprise again, and rerun the last good build.")] = True,
    db: Db = None,
    json: Json = False,
) -> None:
    """Run a benchmark and store its results."""
    workloads, policies = measuring.workloads(), measuring.policies()
    if measuring.repo and measuring.bin:
        raise VkwatchError("Give --repo to build commits or --bin for ready-made binaries, not both.")
    if measuring.repo and measuring.build:
        raise VkwatchError("--build says what the binaries in --bin are. With --repo, use --rev or --label.")
    source = measuring.source(or_repository=bool(rev or last or patch))
    revisions = _variants(source, choose_revisions(source, split_commas(rev), every=every, last=last), patch, label)
    measurer = measuring.measurer(open_store(db))
    points = plan(measurer, source, revisions, workloads, policies, measuring.device or ())
    try:
        with measurer:
            collected = collect(measurer, points, processes=processes, report=_show_progress)
            changes = []
            if confirm and collected.runs:
                from ..jobs.confirm import confirm_surprises

                changes = confirm_surprises(measurer, collected.runs)
    except KeyboardInterrupt:
        say("Stopped. Finished runs are stored, and the same command goes on from there.")
        raise typer.Exit(130) from None

    if json:
        from ..data.results import list_results
        from ..data.selection import Selection

        print_json(list_results(measurer.store, Selection(runs=[run.id for run in collected.runs]), None))
    elif collected.runs:
        _print_summary(collected.runs)
    failures = {(run.failure.kind, run.failure.signature): run for run in collected.runs if run.failure}
    for (kind, signature), run in failures.items():
        tail = run.failure.log.splitlines()[-_LOG_LINES:] if run.failure else []
        say("\n    ".join([f"\n{run.build.name} failed, {kind}: {signature}", *tail]))
    for reason in collected.unsupported:
        say(f"Not measured. {reason}")
    for change in changes:
        (say if json else print_text)(f"\n{change.id}  {change.headline}")
    if failures or not collected.runs:
        raise typer.Exit(2)


def _variants(source: BuildSource, revisions: list[Revision], patch: Path | None, label: str | None) -> list[Revision]:
    if patch:
        from ..collectors.builds.repository import Repository

        if not isinstance(source, Repository):
            raise VkwatchError("--patch needs --repo: ready-made binaries cannot be patched.")
        revisions = [source.variants.patched(revision, patch) for revision in revisions]
    return revisions if label is None else [labelled(revision, label) for revision in revisions]


def _show_progress(progress: Progress) -> None:
    run = progress.run
    shown = [m for m in run.measurements if m.subject.better != "neither"]
    figures = [f"{m.subject.test} {format_value(m.value, m.subject.unit)}" for m in shown if m.value is not None]
    result = run.failure.kind if run.failure else ", ".join(figures) if len(figures) <= 4 else f"{len(figures)} figures"
    eta = timedelta(seconds=round(progress.seconds_left))
    build = f"{run.build.name}, " if run.build.commit or run.build.number or run.build.label else ""
    say(f"[{progress.done}/{progress.total}] ETA {eta}  {build}{run.policy.name}: {result}")


def _print_summary(runs: Sequence[Run]) -> None:
    """The median over processes, and their range. What all rows share is said once, above them."""
    header = ("build", "device", "policy", "model", "settings", "test", "size")
    points: dict[tuple[tuple[str, ...], str | None], list[float | str]] = defaultdict(list)
    for run in runs:
        for m in run.measurements:
            if m.subject.better != "neither":
                result = m.value if m.value is not None else run.failure.kind if run.failure else ""
                points[_described(run, m.subject), m.subject.unit].append(result)
    shared = [index for index in range(header.index("test")) if len({cells[index] for cells, _ in points}) == 1]
    first, _ = next(iter(points))
    print_text(f"machine: {runs[0].machine}")
    for index in shared:
        if first[index]:
            print_text(f"{header[index]}: {first[index]}")
    print_text()
    rows = []
    for (cells, unit), results in points.items():
        values = [result for result in results if not isinstance(result, str)]
        spread = f"{format_value(min(values))} to {format_value(max(values))}" if len(values) > 1 else ""
        failed = ", ".join(sorted({result for result in results if isinstance(result, str)}))
        own = ["" if index in shared else cell for index, cell in enumerate(cells)]
        rows.append([*own, format_value(median(values), unit) if values else "", spread, len(results), failed])
    print_table([*header, "median", "range", "runs", "failure"], rows, right=("size", "median", "range", "runs"))


def _described(run: Run, subject: Subject) -> tuple[str, ...]:
    device, model = subject.device, subject.model
    usual = USUAL_SETTINGS | {"n_gpu_layers": "999", "n_threads": subject.settings.get("n_threads")}
    return (
        "" if run.build.name == "unknown build" else run.build.name,
        f"{device.name}{', a software device' * (device.memory_class == 'software')}" if device else "",
        run.policy.name,
        model.label or model.file or "" if model else "",
        " ".join(f"{name}={value}" for name, value in subject.settings.items() if usual.get(name) != value),
        subject.test or "",
        format_bytes(subject.size_bytes) if subject.size_bytes else "",
    )
