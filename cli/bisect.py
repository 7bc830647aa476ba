"""vkwatch bisect"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import structs
from typer import Argument, Exit, Option

from ..collectors.benchmarks.ops.choice import parse_choice
from ..collectors.builds.source import BuildSource, Revision
from ..collectors.machine.system import shell_command
from ..data.bundle import SUFFIX, bundle_bytes
from ..data.errors import VkwatchError
from ..data.model.bisections import Bisection, Culprit
from ..data.model.profiles import PROFILE
from ..data.model.runs import Build
from ..data.store.bisections import bisection_runs
from ..data.store.database import Store
from ..data.text import counted, format_bytes, markdown_text
from ..jobs.bisect.change import request_for
from ..jobs.bisect.job import FURTHEST, Request, bisect
from ..jobs.bisect.ranges import SettingRange
from ..jobs.bisect.symptoms import Focus
from ..jobs.measure.collect import checked_where_output_is_wrong
from ..jobs.measure.measurer import Measurer
from ..jobs.measure.points import Point
from .options.common import Db, Json, open_store, print_json, print_text, say
from .options.workload import Measuring, parse_seconds, with_measuring

_NOT_TO_REPEAT = ("--json", "--markdown", "--fresh")  # in the report's command


@with_measuring
def command(
    measuring: Measuring,
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="[CHANGE] [-- FLAGS]", help="A change's id, in place of all else; flags for the program."),
    ] = None,
    good: Annotated[str | None, Option(help="A good revision. Default: step back until one is found.")] = None,
    bad: Annotated[str | None, Option(help="A bad revision. Default: HEAD, or the newest release.")] = None,
    setting: Annotated[
        str | None, Option(help="Bisect this flag, such as -ub, between the numbers --good and --bad.")
    ] = None,
    rev: Annotated[str, Option(help="With --setting: the revision to run.")] = "HEAD",
    stride: Annotated[int, Option(min=1, help="With --setting: the distance between values.")] = 1,
    track: Annotated[
        str | None, Option(help="The figure to bisect, such as 'model on CPU'. Default: the one that moved most.")
    ] = None,
    op: Annotated[
        str | None,
        Option(help="Bisect an op, by part of its name or as 'SWIGLU 14336x512'. Default: one that explains the drop."),
    ] = None,
    signature: Annotated[str | None, Option(help="Bisect only a failure with this in its signature.")] = None,
    furthest: Annotated[int, Option(min=1, help="With no --good: how many commits to step back.")] = FURTHEST,
    workarounds: Annotated[bool, Option(help="Try policies, switches and flags on the bad build.")] = True,
    budget: Annotated[
        str, Option(metavar="TIME", help="Stop by then, with what is known: 90s, 20m or 2h. The same command resumes.")
    ] = "3h",
    fresh: Annotated[bool, Option("--fresh", help="Start again, and do not resume.")] = False,
    markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown alone, with no plain verdict above it.")
    ] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Find the first bad commit, or the value at which a setting goes bad. The same command resumes."""
    change = arguments[0] if arguments and not arguments[0].startswith("-") else None
    if change:
        measuring = replace(measuring, arguments=(arguments or [])[1:])
    elif not setting:
        measuring = measuring.or_this_folder(good, bad)
    releases = None
    if measuring.repo and (measuring.bin or measuring.releases):
        releases = replace(measuring, repo=None).source()
        measuring = replace(measuring, releases=False)
    seconds = parse_seconds(budget)
    if op and not (change or measuring.bench or measuring.command):
        measuring = replace(measuring, bench="ops" if _is_a_case(op) else PROFILE)
    measurer = measuring.measurer(open_store(db))

    if change:
        if good or bad or setting:
            raise VkwatchError(f"Give either a change's id or --good and --bad. {change!r} was read as an id.")
        request = _change_request(measurer, measuring, change, fresh)
        if op and request.point.workload.bench == "llama-bench":
            request = replace(request, point=request.point.with_workload(bench=PROFILE))
    elif setting:
        point, *_ = _points(measurer, measuring, rev)
        request = Request(point=point, setting=SettingRange.of(point, setting, _number(good), _number(bad), stride))
    else:
        points = _points(measurer, measuring, bad or "HEAD")
        start = _end(points[0].source, good, step=-1) if good else None
        is_latest = points[0].source.origin.releases and bad in (None, "HEAD", "latest")
        request = Request(point=points[0], is_latest=is_latest, suite=[point.workload for point in points], good=start)
    stored = request.focus
    request = replace(
        request,
        releases=releases,
        seconds=seconds,
        focus=Focus(track or stored.figure, signature or stored.signature, op or stored.op, by_op=not track),
        furthest=furthest,
        workarounds=workarounds,
        check_workarounds=measuring.allows_output_check,
        invocation=shell_command(["vkwatch", *(word for word in sys.argv[1:] if word not in _NOT_TO_REPEAT)]),
    )
    try:
        with _progress() as show:
            result = bisect(measurer, request, fresh=fresh, show=show)
    except KeyboardInterrupt:
        say("Stopped. Every finished run is stored, and the same command resumes.")
        raise Exit(130) from None

    is_for_a_report = request.point.source.origin.releases and result.state == "finished" and result.culprits
    bundle = _save_bundle(measurer.store, result) if is_for_a_report and not measuring.out else measuring.out
    if json:
        print_json(_as_json(result, is_setting=bool(setting)) | {"bundle": bundle and str(bundle)})
    elif markdown:
        print_text(result.markdown or "\n\n".join(map(markdown_text, (result.headline, *result.notes))))
    else:
        print_text("\n".join([result.headline, *([f"\n{result.markdown}"] if result.markdown else result.notes)]))


def _points(measurer: Measurer, measuring: Measuring, revision: str) -> list[Point]:
    """One or, with no model on a real GPU, one for each model of the default suite."""
    workloads, policies = measuring.workloads(), measuring.policies()
    gpus = measurer.devices(workloads[0], measuring.device or ())
    if len(workloads) > 1 or len(policies) > 1:
        raise VkwatchError("A bisection measures one model under one policy.")
    if len(gpus) > 1 and gpus[0]:
        say(f"Measuring on {gpus[0].name}. --device chooses another.")
    source = measuring.source()
    suite = measurer.suite(structs.replace(workloads[0], with_profiles=False), gpus[0])
    found = _end(source, revision, step=1)
    points = [Point(workload=one, source=source, revision=found, policy=policies[0], gpu=gpus[0]) for one in suite]
    return checked_where_output_is_wrong(measurer, points) if measuring.check_output is None else points


def _is_a_case(op: str) -> bool:
    """Whether it is written for test-backend-ops, as a shape or a whole case. Other text is part of a profile's op."""
    try:
        choice = parse_choice(op)
    except VkwatchError:
        return False
    return bool(choice.shape) or "type" in (choice.parameters or "")


def _end(source: BuildSource, name: str, step: int) -> Revision:
    """A number that has no release gives way to the next one outside the range."""
    revision = source.enclosing(name, step)
    if source.origin.releases and re.fullmatch(r"b\d+", name) and revision.build.name != name:
        say(f"{name} has no release for this system, so {revision.build.name} takes its place.")
    return revision


def _save_bundle(store: Store, bisection: Bisection) -> Path | None:
    """For the reporter to attach. GitHub's forms take a .gz but no .vkw, and a bundle is one."""
    path = Path(f"vkwatch-{bisection.id}{SUFFIX}.gz")
    try:
        path.write_bytes(bundle_bytes(bisection_runs(store, bisection.id)))
    except OSError as error:
        say(f"Cannot write {path}: {error.strerror}. `vkwatch export` makes a bundle elsewhere.")
        return None
    say(f"Attach {path} ({format_bytes(path.stat().st_size)}) to your report. `vkwatch import` reads its runs.")
    return path


def _change_request(measurer: Measurer, measuring: Measuring, id: str, fresh: bool) -> Request:
    from ..jobs.changes.current import find_change

    source = measuring.source() if measuring.repo or measuring.bin or measuring.releases else None
    change, policies = find_change(measurer.store, id), measuring.policies()
    return request_for(measurer, change, source, measuring.workloads()[0], policies, fresh=fresh)


def _number(text: str | None) -> int:
    try:
        return int(text or "")
    except ValueError:
        message = "With --setting, --good and --bad are whole numbers: a value that works, and one that does not."
        raise VkwatchError(message) from None


@contextmanager
def _progress() -> Iterator[Callable[[Bisection], None]]:
    """A line that updates on a terminal. Elsewhere, one for each new build and each tenth run."""

    def line(bisection: Bisection) -> str:
        counts = [counted(bisection.builds, "build"), counted(bisection.runs, "run")]
        if bisection.seconds_left is not None:
            counts.append(f"about {math.ceil(bisection.seconds_left / 60) or 1} min left")
        return f"[{', '.join(counts)}] {bisection.headline} {bisection.doing}."

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Starting") as status:
            yield lambda bisection: status.update(Text(line(bisection)))
        return
    shown = set()

    def show(bisection: Bisection) -> None:
        if (stage := (bisection.builds, bisection.runs // 10)) not in shown:
            shown.add(stage)
            say(line(bisection))

    yield show


def _as_json(bisection: Bisection, *, is_setting: bool) -> dict[str, Any]:
    def name(build: Build | None) -> str | int | None:
        return build and (int(build.name.split()[-1]) if is_setting else build.commit or build.name)

    def described(culprit: Culprit) -> dict[str, Any]:
        return {
            "first_bad": name(culprit.first_bad),
            "candidates": [name(build) for build in culprit.candidates],
            "confidence": round(min(culprit.confidence, 0.9999), 4),
            "last_good": name(culprit.last_good),
            "build_number": culprit.first_bad and culprit.first_bad.number,
            "pull_request": culprit.first_bad and culprit.first_bad.pull_request,
            "title": culprit.title,
            "before": culprit.before,
            "after": culprit.after,
            "improvement": culprit.improvement,
        }

    culprits = bisection.culprits
    counts, texts = ("builds", "compiled", "runs"), ("id", "state", "subject", "unit", "headline", "notes", "markdown")
    return {
        **described(culprits[0] if culprits else Culprit(first_bad=None, candidates=(), confidence=0.0)),
        "others": [name(culprit.first_bad) for culprit in culprits[1:] if culprit.first_bad],
        "culprits": [described(culprit) for culprit in culprits],
        "next_release": bisection.next_release and bisection.next_release.name,
        **{field: getattr(bisection, field) for field in (*counts, *texts, "time_went", "ops", "workarounds", "clean")},
    }
