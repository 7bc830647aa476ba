"""A bisection in words: its verdict, and the report for llama.cpp's bug form."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from ...data.model.bisections import Bisection, Culprit
from ...data.model.runs import Build, Policy, Run, Subject
from ...data.privacy import scrub
from ...data.text import counted, format_bytes, format_value, markdown_code, markdown_table, markdown_text
from .checks import Attempt
from .questions import Fault, Question

_LISTED = 12


def describe(question: Question) -> str:
    if isinstance(question, Fault):
        return f"failure ({question.failure.signature})"
    subject = question.subject
    return f"{subject.test} of {format_bytes(subject.size_bytes)}" if subject.size_bytes else subject.test or ""


def percent(chance: float) -> str:
    """Rounded down, so that nothing is ever certain."""
    return f"{min(math.floor(chance * 1000), 999) / 10:g}%"


def build_name(build: Build) -> str:
    if not build.commit:
        return build.name
    return build.commit[:9] if build.number is None else f"{build.commit[:9]} (b{build.number})"


def verdict(culprits: Sequence[Culprit], question: Question) -> str:
    sentences = []
    for culprit in culprits:
        confidence = f"confidence {percent(culprit.confidence)}; {effect(culprit, question)}."
        if culprit.first_bad:
            role = "Then" if sentences else "First improved commit" if culprit.improvement else "First bad commit"
            sentences.append(f"{role}: {build_name(culprit.first_bad)}, {confidence}")
        else:
            span = " to ".join(dict.fromkeys(build_name(culprit.candidates[end]) for end in (0, -1)))
            sentences.append(f"No single commit can be named. Candidates: {span}, {confidence}")
    return " ".join(sentences)


def effect(culprit: Culprit, question: Question) -> str:
    before, after = (_level(value, question) for value in (culprit.before, culprit.after))
    return f"{describe(question)} goes from {before} to {after}"


def bug_report(
    bisection: Bisection,
    question: Question,
    run: Run,
    attempts: Sequence[Attempt] | None,
    program: str | None,
    invocation: str | None,
) -> str:
    """`run` is one of the bad build's `program`. `attempts` is None where no other policy was tried."""
    sections = {
        "First Bad Commit" if bisection.clean is None else "Boundary": "\n\n".join(map(_blame, bisection.culprits)),
        "Problem description": "\n\n".join([_levels(bisection, question), *map(markdown_text, bisection.notes)]),
        "Workarounds": None if attempts is None else _workarounds(attempts, question),
        "Hardware": markdown_table(["", "Fingerprint"], _fingerprint(run, question.subject)),
        "Steps to reproduce": markdown_code(
            "\n".join(_steps(bisection.culprits[0], run, program, invocation)), "shell"
        ),
        "Relevant log output": isinstance(question, Fault)
        and markdown_code(question.failure.log or describe(question)),
    }
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text) + "\n"


def _level(value: float | None, question: Question) -> str:
    if value is None:
        return "no result"
    return f"{value:.0%} of runs" if isinstance(question, Fault) else format_value(value, question.subject.unit)


def _blame(culprit: Culprit) -> str:
    confidence = f"confidence {percent(culprit.confidence)}"
    if culprit.first_bad:
        title = f": {markdown_text(culprit.title)}" if culprit.title else ""
        return f"{_linked(culprit.first_bad)}{title} ({confidence})"
    builds = (
        culprit.candidates if len(culprit.candidates) <= _LISTED else (culprit.candidates[0], culprit.candidates[-1])
    )
    which = "these" if len(builds) == len(culprit.candidates) else "the range between these"
    return f"One of {which} ({confidence}):\n\n" + "\n".join(f"- {_linked(build)}" for build in builds)


def _linked(build: Build) -> str:
    if not build.commit:
        return markdown_text(build.name)
    parts = [f"[{build.commit}]({build.repository}/commit/{build.commit})" if build.repository else build.commit]
    if build.number is not None:
        parts.append(f"b{build.number}")
    if number := build.pull_request:
        parts.append(f"[#{number}]({build.repository}/pull/{number})" if build.repository else f"#{number}")
    return ", ".join(parts)


def _levels(bisection: Bisection, question: Question) -> str:
    rows = [
        (
            culprit.last_good and build_name(culprit.last_good),
            build_name(culprit.first_bad or culprit.candidates[-1]),
            *(_level(value, question) for value in (culprit.before, culprit.after)),
            f"{after / before - 1:+.1%}" if before and after is not None and not isinstance(question, Fault) else "",
        )
        for culprit in bisection.culprits
        for before, after in [(culprit.before, culprit.after)]
    ]
    table = markdown_table(["From", "To", "Before", "After", "Change"], rows, right=["Before", "After", "Change"])
    evidence = f"{counted(bisection.runs, 'run')} of {counted(bisection.builds, 'build')}"
    return f"{markdown_text(describe(question))}, from {evidence}:\n\n{table}"


def _workarounds(attempts: Sequence[Attempt], question: Question) -> str:
    if not attempts:
        return "No other known policy acts differently on this build and device."
    rows = [
        (a.policy.name, _variables(a.policy), _level(a.level, question), "yes" if a.works else "no") for a in attempts
    ]
    working = ", ".join(markdown_text(attempt.policy.name) for attempt in attempts if attempt.works)
    summary = f"These policies work around it on the bad build: {working}." if working else "No known policy helps."
    return f"{summary}\n\n{markdown_table(['Policy', 'Variables', 'Result', 'Works around it'], rows, ['Result'])}"


def _fingerprint(run: Run, subject: Subject) -> Iterator[tuple[str, str]]:
    yield "machine", run.machine
    if fingerprint := run.environment.fingerprint:
        yield "CPU", f"{fingerprint.cpu}, {fingerprint.cores} cores, {format_bytes(fingerprint.memory_bytes)}"
    if subject.device:
        yield "device", subject.device.name
    elif fingerprint and fingerprint.gpus:
        yield "devices", ", ".join(gpu.name for gpu in fingerprint.gpus)
    yield from ((name, scrub(value)) for name, value in run.environment.facts.items())
    if model := subject.model:
        weights = "random weights" if model.random_weights and "random weights" not in str(model.label) else None
        yield "model", ", ".join(filter(None, (model.label, model.file, weights)))
    yield "policy", run.policy.name


def _steps(culprit: Culprit, run: Run, program: str | None, invocation: str | None) -> Iterator[str]:
    sides = (culprit.last_good, culprit.first_bad or culprit.candidates[-1])
    yield "# Compare " + " with ".join(" ".join(build_name(build).split()) for build in sides if build)
    if command := run.command:
        if program:  # the reader has builds of their own, and a cached one cannot find its libraries unaided
            command = re.sub(rf"^(?:'[^']*|\S*){re.escape(program)}(?:\.exe)?'? ", f"{program} ", command)
        variables = _variables(run.policy)
        yield scrub(command if command.startswith(variables) else f"{variables} {command}")
    if invocation:
        yield "# Or bisect it again"
        yield scrub(invocation)


def _variables(policy: Policy) -> str:
    return scrub(" ".join(f"{name}={shlex.quote(value)}" for name, value in policy.variables.items()))
