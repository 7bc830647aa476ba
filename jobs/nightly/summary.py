"""A night's outcome, as Markdown for a job summary and as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...data.model.bisections import Bisection
from ...data.model.runs import Failure, Run
from ...data.privacy import scrub
from ...data.store.nights import Result
from ...data.text import counted, format_settings, markdown_code, markdown_table, markdown_text
from ..sharing.messages import change_report, truncated
from .outcome import Outcome

_MAX_BYTES = 1_000_000  # GitHub drops a summary of more than 1 MiB
_MAX_DETAILED = 10
_LOG_LINES = 15
_RESULT_COLUMNS = ("Device", "Backend", "Policy", "Benchmark", "Model", "Test", "Median", "Runs")


def summary_markdown(outcome: Outcome) -> str:
    changes, head = outcome.changes, outcome.head
    heading = f"{outcome.machine} at {head.name}" if head else outcome.machine
    overview = [(c.id, c.kind, c.state, "" if c.kind == "policy" else c.cause, c.span, c.headline) for c in changes]
    open_and_bad = [change for change in changes if change.is_open and change.is_bad][:_MAX_DETAILED]
    parts = [
        f"## vkwatch: {markdown_text(heading)}",
        f"**{_verdict(outcome)}**",
        _bullets([*outcome.problems, *_work_done(outcome), *outcome.notes, *map(str, outcome.alerts)]),
        *_table("Changes", ("Id", "Kind", "State", "Cause", "Builds", "What"), overview),
        *(change_report(change, outcome.findings) for change in open_and_bad),
        *_failures(outcome.runs),
        *_table("Results", _RESULT_COLUMNS, _result_rows(outcome.results)),
    ]
    return truncated("\n\n".join(filter(None, parts)), _MAX_BYTES, lambda text: len(text.encode())) + "\n"


def summary_json(outcome: Outcome) -> dict[str, Any]:
    head, bisections = outcome.head, map(outcome.findings.bisection_of, outcome.changes)
    return {
        "machine": outcome.machine,
        "commit": head and head.commit,
        "build_number": head and head.number,
        "runs": len(outcome.runs),
        "failures": [failure.kind for failure in _distinct_failures(outcome.runs)],
        "caught_up": [build.commit or build.name for build in outcome.caught_up],
        "passed_over": outcome.passed_over,
        "changes": [change.as_json() for change in outcome.changes],
        "bisections": [_bisection_json(bisection) for bisection in bisections if bisection],
        "alerts": outcome.alerts,
        "notes": outcome.notes,
        "problems": outcome.problems,
    }


def _bisection_json(bisection: Bisection) -> dict[str, Any]:
    first_bad = bisection.culprits[0].first_bad if bisection.culprits else None
    return {"change": bisection.change, "headline": bisection.headline, "first_bad": first_bad and first_bad.commit}


def _verdict(outcome: Outcome) -> str:
    bad = [change for change in outcome.changes if change.is_open and change.is_bad]
    confirmed = sum(change.state == "confirmed" for change in bad)
    failed = sum(run.failure is not None for run in outcome.runs)
    counts = {"suspected change": len(bad) - confirmed, "failed run": failed, "problem": len(outcome.problems)}
    found = [f"{counted(confirmed, 'confirmed change')} for the worse"] if confirmed else []
    found += [counted(count, noun) for noun, count in counts.items() if count]
    if found:
        return f"{', '.join(found)}."
    return "No regression is open." if outcome.runs else "Nothing was measured."


def _work_done(outcome: Outcome) -> Iterator[str]:
    if outcome.head and outcome.runs:
        details = ", ".join(filter(None, (outcome.head.commit_beside_name, outcome.title)))
        commit = f" ({details})" if outcome.head.commit and outcome.title else ""
        yield f"Measured {outcome.head.name}{commit} in {counted(len(outcome.runs), 'run')}."
    if outcome.caught_up:
        yield f"Caught up on {', '.join(build.name for build in outcome.caught_up)}."
    if outcome.passed_over:
        yield f"Skipped commits that the budget left for another night: {outcome.passed_over}."


def _distinct_failures(runs: Sequence[Run]) -> list[Failure]:
    return list({(run.failure.kind, run.failure.signature): run.failure for run in runs if run.failure}.values())


def _failures(runs: Sequence[Run]) -> Iterator[str]:
    for failure in _distinct_failures(runs)[:_MAX_DETAILED]:
        yield f"### Failed: {markdown_text(scrub(f'{failure.kind}, {failure.signature}'))}"
        if failure.log:
            yield markdown_code(scrub("\n".join(failure.log.splitlines()[-_LOG_LINES:])))


def _result_rows(results: Sequence[Result]) -> list[Sequence[object]]:
    """Of a transfer, only the largest size is shown, in the memory that the policy uses. Ops are left out."""
    rows = {}
    for series, value, runs in sorted(results, key=lambda result: result.series.size_bytes or 0):
        if value is not None and series.measure.has_direction and "memory" not in series.settings and not series.op:
            device = series.device_name + (", a software device" if series.is_software else "")
            cells = device, series.backend, series.policy, series.benchmark, series.model
            settings = format_settings(series.settings)
            test = scrub(f"{series.test_name} {settings}")
            all_but_size = cells, series.device_id, series.driver, series.test, settings, series.unit
            rows[all_but_size] = [*cells, test, series.measure.format(value), runs]
    return list(rows.values())


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    shown = [index for index in range(len(header)) if any(row[index] for row in rows)]
    cells = ([row[index] for index in shown] for row in rows)
    return [f"### {title}", markdown_table([header[i] for i in shown], cells, ("Median", "Runs"))] if rows else []


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)
