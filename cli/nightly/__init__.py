"""`vkwatch nightly`: the one command that a runner needs."""

import os
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import structs
from typer import Exit, Option

from ...collectors.machine.system import interrupt_on_termination, shell_command
from ...data.config import section
from ...data.errors import VkwatchError
from ...data.store.database import Store
from ...data.text import counted
from ...jobs.nightly.delivery import Destination, Folder, Server
from ...jobs.nightly.night import Night, Plan
from ...jobs.nightly.preview import Preview, preview
from ...jobs.nightly.summary import summary_json, summary_markdown
from ...jobs.nightly.timer import Timer, timer_for
from ...jobs.sharing.alerts import AlertSettings
from ...jobs.sharing.remote import Remote
from ..options.common import Db, Json, open_store, print_json, print_text, say
from ..options.workload import Measuring, with_measuring
from ..run.report import say_progress
from .settings import NightlySettings, beside_config, suite_of


@with_measuring
def command(
    measuring: Measuring,
    repo: Annotated[Path | None, Option(help="The checkout to follow. Default: [nightly], else this folder.")] = None,
    url: Annotated[str | None, Option(help="The server. The token is $VKWATCH_TOKEN.")] = None,
    history: Annotated[Path | None, Option(help="With no server: the folder of bundles to read and add to.")] = None,
    rev: Annotated[
        str | None, Option(help="Measure this, not the newest commit. `latest` follows the releases.")
    ] = None,
    update: Annotated[bool, Option(help="Fetch, and fast-forward a clean checkout. Without: measure HEAD.")] = True,
    budget: Annotated[float | None, Option(min=0, help="Seconds for skipped commits. Default: 3600.")] = None,
    bisect: Annotated[bool | None, Option(help="Bisect confirmed regressions and failures.")] = None,
    change: Annotated[str | None, Option(help="Bisect the change with this id, here or on the server.")] = None,
    processes: Annotated[int | None, Option(min=1, help="Separate processes for each point. Default: 3.")] = None,
    gate: Annotated[bool, Option("--exit-code", help="Exit with 1 while a regression or failure is open.")] = False,
    retries: Annotated[int, Option(min=0, help="Further tries while the server is away.")] = 5,
    summary: Annotated[
        Path | None, Option(envvar="GITHUB_STEP_SUMMARY", help="Also add the summary to this file.")
    ] = None,
    out: Annotated[Path | None, Option(help="Also add the night's runs to this bundle.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the settings, and show what a night would do.")] = False,
    schedule: Annotated[
        datetime | None,
        Option(formats=["%H:%M"], metavar="HH:MM", help="Do not run now: install a timer for this command."),
    ] = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Update the checkout, run the suite, confirm surprises, bisect if asked, upload, and write a summary.

    The suite is [[nightly.suite]] in vkwatch.toml. Without one it is llama-bench on the built-in slices and a small
    random model, and both transfer benchmarks, under each policy that makes a difference, and the slices' profiles.
    """
    settings, alerts, store = section("nightly", NightlySettings), section("alerts", AlertSettings), open_store(db)
    if repo and measuring.bin:
        raise VkwatchError("Give --repo to build commits or --bin for ready-made binaries, not both.")
    if not (repo or measuring.bin or measuring.releases):
        measuring = replace(measuring, repo=beside_config(settings.repo), releases=settings.releases)
    machine = settings.machine if measuring.machine is None else measuring.machine
    measuring = replace(measuring, machine=machine).or_this_folder(rev)
    plan = Plan(
        origin=measuring.origin,
        suite=suite_of(settings, measuring, processes),
        rev=rev,
        update=update,
        budget=settings.budget if budget is None else budget,
        bisect=settings.bisect if bisect is None else bisect,
        bisect_budget=settings.bisect_budget,
        change=change and change.strip().lower(),
        out=out,
        alerts=(alerts.connect(say), alerts) if alerts.issues else None,
    )
    destination = _destination(store, settings, url, history, retries)
    if dry_run or schedule:
        planned, place = preview(measuring.measurer(store), plan), destination.check()
        if json:
            print_json({"destination": place, **structs.asdict(planned)})
        else:
            print_text(_described(planned, place))
        if schedule:
            needs = ["GITHUB_TOKEN"] if alerts.issues else []
            _install(timer_for(_own_command(), schedule.time(), needs), dry_run)
        return
    if summary:
        summary.open("a").close()  # a bad path fails now, not in the morning
    os.environ.pop("VKWATCH_TOKEN", None)  # the code that is built and measured must not see the tokens
    if alerts.issues:
        del os.environ["GITHUB_TOKEN"]
    interrupt_on_termination()

    outcome = Night(measuring.measurer(store), destination, plan, say_progress).run()
    markdown = summary_markdown(outcome)
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(markdown)
    if json:
        print_json(summary_json(outcome))
    else:
        print_text(f"\n{markdown.rstrip()}")
    raise Exit(outcome.exit_code(gate))


def _described(planned: Preview, destination: str) -> str:
    runs = counted(sum(row.runs for row in planned.suite), "run")
    lines = [f"A night on {planned.machine} would measure {planned.build} in {runs}, and keep them in {destination}."]
    for row in planned.suite:
        what = ", ".join(filter(None, (row.device, row.benchmark, row.model)))
        lines.append(f"  {what}: {counted(row.runs, 'run')} under {', '.join(row.policies)}")
    return "\n".join(lines)


def _own_command() -> list[str]:
    """This command without --schedule and --dry-run."""
    kept, words = [], iter(sys.argv[1:])
    for word in words:
        if word == "--schedule":
            next(words)
        elif word != "--dry-run" and not word.startswith("--schedule="):
            kept.append(word)
    return [str(Path(sys.argv[0]).absolute()), *kept]


def _install(timer: Timer, dry_run: bool) -> None:
    if not dry_run:
        timer.install()
        say(f"The timer is on. {timer.advice}")
        return
    for file in timer.files:
        say(f"\nIt would write {file.path}" + (", which only you can read." if file.is_secret else f":\n{file.text}"))
    say("\n".join(["\nIt would then run:", *map(shell_command, timer.commands)]))


def _destination(
    store: Store, settings: NightlySettings, url: str | None, history: Path | None, retries: int
) -> Destination:
    if not (url or history):
        url, history = settings.url, beside_config(settings.history)
    if url and history:
        raise VkwatchError("Results go to a server (url) or to a folder (history), not to both.")
    if not url:
        return Folder(store, history) if history else Destination(store)
    remote = Remote(url, say, retries)
    if not remote.token:
        say("$VKWATCH_TOKEN is not set, so tonight's runs will wait for a night that has it.")
    return Server(store, remote)
