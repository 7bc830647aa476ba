"""`vkwatch run`: measure, store, and measure a surprising result again. `report` prints the results."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ...collectors.builds.choose import choose_revisions, labelled
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...jobs.measure.collect import checked_where_output_is_wrong, collect, plan
from ..options.common import Db, Json, open_store, print_json, print_text, say
from ..options.workload import Measuring, split_commas, with_measuring
from .report import print_summary, say_failures, say_progress


@with_measuring
def command(
    measuring: Measuring,
    rev: Annotated[
        list[str] | None, Option(help="Commits, tags, branches, ranges (A..B, without A), WORKTREE, pr=N or latest.")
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
    if rev and measuring.arguments:  # as in --rev b4678 b4700
        further = list(takewhile(lambda word: not word.startswith("-"), measuring.arguments))
        rev, measuring = [*rev, *further], replace(measuring, arguments=measuring.arguments[len(further) :])
    measuring.refuse_idle_options()
    workloads, policies = measuring.workloads(), measuring.policies()
    if measuring.repo and measuring.bin:
        raise VkwatchError("Give --repo to build commits or --bin for ready-made binaries, not both.")
    if measuring.repo and measuring.build:
        raise VkwatchError("--build says what the binaries in --bin are. With --repo, use --rev or --label.")
    if rev or last or patch:
        measuring = measuring.or_this_folder(*split_commas(rev))
    source = measuring.source()
    revisions = _variants(source, choose_revisions(source, split_commas(rev), every=every, last=last), patch, label)
    measurer = measuring.measurer(open_store(db))
    points = plan(measurer, source, revisions, workloads, policies, measuring.device or ())
    if measuring.check_output is None:
        points = checked_where_output_is_wrong(measurer, points)
    try:
        with measurer:
            collected = collect(measurer, points, processes=processes, report=say_progress)
            changes = []
            if confirm and collected.runs:
                from ...jobs.changes.confirm import confirm_surprises

                changes = confirm_surprises(measurer, collected.runs)
    except KeyboardInterrupt:
        say("Stopped. Finished runs are stored, and the same command goes on from there.")
        raise typer.Exit(130) from None

    if json:
        from ...data.store.results import list_results
        from ...data.store.selection import Selection

        print_json(list_results(measurer.store, Selection(runs=[run.id for run in collected.runs]), None))
    elif collected.runs:
        print_summary(collected.runs)
    say_failures(collected.runs)
    for note in measurer.checks.notes:
        if not any(note in (run.note or "") for run in collected.runs):
            say(note)
    for reason in collected.unsupported:
        say(f"Not measured. {reason}")
    for change in changes:
        (say if json else print_text)(f"\n{change.id}  {change.headline}")
    if not collected.runs or any(run.failure for run in collected.runs):
        raise typer.Exit(2)


def _variants(source: BuildSource, revisions: list[Revision], patch: Path | None, label: str | None) -> list[Revision]:
    if patch:
        from ...collectors.builds.repository import Repository

        if not isinstance(source, Repository):
            raise VkwatchError("--patch needs --repo: ready-made binaries cannot be patched.")
        revisions = [source.variants.patched(revision, patch) for revision in revisions]
    return revisions if label is None else [labelled(revision, label) for revision in revisions]
