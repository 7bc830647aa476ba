"""A night's account, as Markdown for a job summary and as JSON."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any

from ...data.model.devices import short_name
from ...data.model.hardware import Device
from ...data.model.runs import Failure, Run
from ...data.privacy import scrub
from ...data.text import counted, format_bytes, format_value, markdown_code, markdown_table, markdown_text
from ..sharing.messages import fitted, report
from .night import Account

_MAX_BYTES = 1_000_000  # GitHub drops a summary of more than 1 MiB
_IN_FULL = 10
_LOG_LINES = 15


def summary_markdown(account: Account) -> str:
    changes, head = account.changes, account.head
    heading = f"{account.machine} at {head.name}" if head else account.machine
    listed = [(c.id, c.kind, c.state, "" if c.kind == "policy" else c.cause, c.span, c.headline) for c in changes]
    pressing = [change for change in changes if change.is_open and change.is_bad][:_IN_FULL]
    parts = [
        f"## vkwatch: {markdown_text(heading)}",
        f"**{_verdict(account)}**",
        _bullets([*account.problems, *_doings(account), *account.notes, *map(str, account.alerts)]),
        *_table("Changes", ("Id", "Kind", "State", "Cause", "Builds", "What"), listed),
        *(report(change, account.findings) for change in pressing),
        *_failures(account.runs),
        *_table("Results", ("Device", "Policy", "Benchmark", "Model", "Test", "Median", "Runs"), _rows(account.runs)),
    ]
    return fitted("\n\n".join(filter(None, parts)), _MAX_BYTES, lambda text: len(text.encode())) + "\n"


def summary_json(account: Account) -> dict[str, Any]:
    head, bisections = account.head, map(account.findings.bisection_of, account.changes)
    return {
        "machine": account.machine, "commit": head and head.commit, "build_number": head and head.number,
        "runs": len(account.runs), "failures": [failure.kind for failure in _distinct_failures(account.runs)],
        "caught_up": [build.commit or build.name for build in account.caught_up], "passed_over": account.passed_over,
        "changes": [change.as_json() for change in account.changes],
        "bisections": [
            {
                "change": bisection.change, "headline": bisection.headline,
                "first_bad": next((c.first_bad and c.first_bad.commit for c in bisection.culprits), None),
            }
            for bisection in filter(None, bisections)
        ],
        "alerts": account.alerts, "notes": account.notes, "problems": account.problems,
    }  # fmt: skip


def _verdict(account: Account) -> str:
    bad = [change for change in account.changes if change.is_open and change.is_bad]
    confirmed = sum(change.state == "confirmed" for change in bad)
    counts = (
        (confirmed, "confirmed change", " for the worse"), (len(bad) - confirmed, "suspected change", ""),
        (sum(run.failure is not None for run in account.runs), "failed run", ""),
        (len(account.problems), "problem", ""),
    )  # fmt: skip
    found = [counted(count, noun) + rest for count, noun, rest in counts if count]
    return f"{', '.join(found)}." if found else "No regression is open." if account.runs else "Nothing was measured."


def _doings(account: Account) -> Iterator[str]:
    if account.head and account.runs:
        commit = f" ({account.head.commit[:9]}, {account.title})" if account.head.commit and account.title else ""
        yield f"Measured {account.head.name}{commit} in {counted(len(account.runs), 'run')}."
    if account.caught_up:
        yield f"Caught up on {', '.join(build.name for build in account.caught_up)}."
    if account.passed_over:
        yield f"Skipped commits that the budget left for another night: {account.passed_over}."


def _distinct_failures(runs: Sequence[Run]) -> list[Failure]:
    return list({(run.failure.kind, run.failure.signature): run.failure for run in runs if run.failure}.values())


def _failures(runs: Sequence[Run]) -> Iterator[str]:
    for failure in _distinct_failures(runs)[:_IN_FULL]:
        yield f"### Failed: {markdown_text(scrub(f'{failure.kind}, {failure.signature}'))}"
        if failure.log:
            yield markdown_code(scrub("\n".join(failure.log.splitlines()[-_LOG_LINES:])))


def _rows(runs: Sequence[Run]) -> list[Sequence[object]]:
    """Of a transfer, only the largest size, in the memory that the policy uses."""
    found: dict[tuple[str | None, ...], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        sweeps = len({tuple(m.subject.settings.items()) for m in run.measurements if m.subject.better != "neither"}) > 1
        for m in run.measurements:
            subject, model = m.subject, m.subject.model
            if m.value is not None and subject.better != "neither" and "memory" not in subject.settings:
                settings = [f"{name}={value}" for name, value in subject.settings.items() if sweeps]
                test = scrub(" ".join([subject.test or "", *settings]))
                weights = model and (model.label or model.file)
                key = _device(subject.device), run.policy.name, subject.benchmark, weights, test, subject.unit
                found[key][subject.size_bytes or 0].append(m.value)
    rows: list[Sequence[object]] = []
    for (*cells, test, unit), by_size in found.items():
        size, values = max(by_size.items())
        name = f"{test} of {format_bytes(size)}" if size else test
        rows.append([*cells, name, format_value(median(values), unit), len(values)])
    return rows


def _device(device: Device | None) -> str | None:
    return device and short_name(device.name) + ", a software device" * (device.memory_class == "software")


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    shown = [index for index in range(len(header)) if any(row[index] for row in rows)]
    cells = ([row[index] for index in shown] for row in rows)
    return [f"### {title}", markdown_table([header[i] for i in shown], cells, ("Median", "Runs"))] if rows else []


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)
