"""A bisection in words: its verdict, and the report for llama.cpp's bug form."""

import math
import re
from collections.abc import Iterator, Sequence

from ...analysis.profile.breakdown import Breakdown
from ...analysis.profile.text import projection_text, where_the_time_went
from ...collectors.machine.system import program_names, shell_command
from ...data.model.bisections import Bisection, Culprit
from ...data.model.devices import SEPARATOR
from ...data.model.runs import Build, Policy, Run, Subject
from ...data.privacy import scrub
from ...data.text import counted, format_bytes, format_change, listed, markdown_code, markdown_table, markdown_text
from .checks import Workaround
from .findings import Finding
from .symptoms import FailureSymptom, Symptom

_MOST_LISTED = 12  # candidates


def build_name(build: Build) -> str:
    if not build.short_commit:
        return build.name
    return build.short_commit if build.number is None else f"{build.short_commit} (b{build.number})"


def verdict(culprits: Sequence[Culprit], symptom: Symptom) -> str:
    sentences = []
    for culprit in culprits:
        if culprit.first_bad:
            role = "First improved commit" if culprit.improvement else "First bad commit"
            blame = f"{'Then' if sentences else role}: {build_name(culprit.first_bad)}"
        else:
            ends = dict.fromkeys(build_name(culprit.candidates[end]) for end in (0, -1))
            blame = f"No single commit can be named. Candidates: {' to '.join(ends)}"
        sentences.append(f"{blame}, {outcome(culprit, symptom)}.")
    return " ".join(sentences)


def outcome(culprit: Culprit, symptom: Symptom) -> str:
    before, after = symptom.format(culprit.before), symptom.format(culprit.after)
    return f"{_confidence(culprit)}; {symptom.name} goes from {before} to {after}"


def time_went(breakdown: Breakdown) -> str:
    return "; ".join(filter(None, (where_the_time_went(breakdown), projection_text(breakdown)))) + "."


def bug_report(
    bisection: Bisection, finding: Finding, workarounds: Sequence[Workaround] | None, invocation: str | None
) -> str:
    """`workarounds` is None where none was looked for."""
    symptom, bad_run = finding.symptom, finding.runs.at(finding.span, finding.step.known_bad)[-1]
    steps = _steps_to_reproduce(bisection.culprits[0], bad_run, finding.span.base.benchmark.target, invocation)
    sections = {
        "First Bad Commit" if bisection.clean is None else "Boundary": "\n\n".join(map(_blame, bisection.culprits)),
        "Problem description": "\n\n".join([_values(bisection, symptom), *map(markdown_text, bisection.notes)]),
        "Where the time went": "\n\n".join(map(markdown_text, bisection.time_went)),
        "Workarounds": None if workarounds is None else _workarounds(workarounds, symptom),
        "Hardware": markdown_table(["", "Fingerprint"], _fingerprint(bad_run, symptom.subject)),
        "Steps to reproduce": markdown_code("\n".join(steps), "shell"),
    }
    if isinstance(symptom, FailureSymptom):
        sections["Relevant log output"] = markdown_code(symptom.failure.log or symptom.name)
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text) + "\n"


def _confidence(culprit: Culprit) -> str:
    """Rounded down, so that nothing is ever certain."""
    return f"confidence {min(math.floor(culprit.confidence * 1000), 999) / 10:g}%"


def _blame(culprit: Culprit) -> str:
    if culprit.first_bad:
        title = f": {markdown_text(culprit.title)}" if culprit.title else ""
        return f"{_linked(culprit.first_bad)}{title} ({_confidence(culprit)})"
    which, builds = "these", culprit.candidates
    if len(builds) > _MOST_LISTED:
        which, builds = "the range between these", (builds[0], builds[-1])
    return f"One of {which} ({_confidence(culprit)}):\n\n" + "\n".join(f"- {_linked(build)}" for build in builds)


def _linked(build: Build) -> str:
    if not build.commit:
        return markdown_text(build.name)
    parts = [f"[{build.commit}]({build.repository}/commit/{build.commit})" if build.repository else build.commit]
    if build.number is not None:
        parts.append(f"b{build.number}")
    if number := build.pull_request:
        parts.append(f"[#{number}]({build.repository}/pull/{number})" if build.repository else f"#{number}")
    return ", ".join(parts)


def _values(bisection: Bisection, symptom: Symptom) -> str:
    rows = []
    for culprit in bisection.culprits:
        good, bad = culprit.last_good, culprit.first_bad or culprit.candidates[-1]
        before, after, change = culprit.before, culprit.after, ""
        if before and after is not None and not isinstance(symptom, FailureSymptom):
            change = format_change(after / before)
        rows.append((good and build_name(good), build_name(bad), symptom.format(before), symptom.format(after), change))
    table = markdown_table(["From", "To", "Before", "After", "Change"], rows, right=["Before", "After", "Change"])
    evidence = f"{counted(bisection.runs, 'run')} of {counted(bisection.builds, 'build')}"
    return f"{markdown_text(symptom.name)}, from {evidence}:\n\n{table}"


def _workarounds(tried: Sequence[Workaround], symptom: Symptom) -> str:
    if not tried:
        return "No other known policy acts differently on this build and device."
    rows = [(w.policy.name, _variables(w.policy), symptom.format(w.value), "yes" if w.works else "no") for w in tried]
    working = listed([markdown_text(workaround.policy.name) for workaround in tried if workaround.works])
    summary = f"These policies work around it on the bad build: {working}." if working else "No known policy helps."
    return f"{summary}\n\n{markdown_table(['Policy', 'Variables', 'Result', 'Works around it'], rows, ['Result'])}"


def _fingerprint(run: Run, subject: Subject) -> Iterator[tuple[str, str]]:
    yield "machine", run.machine
    if fingerprint := run.environment.fingerprint:
        yield "CPU", f"{fingerprint.cpu}, {fingerprint.cores} cores, {format_bytes(fingerprint.memory_bytes)}"
    if subject.device:
        yield "device", subject.device.name
    elif fingerprint and fingerprint.gpus:
        yield "devices", SEPARATOR.join(gpu.name for gpu in fingerprint.gpus)
    yield from ((name, scrub(value)) for name, value in run.environment.facts.items())
    if model := subject.model:
        weights = "random weights" if model.random_weights and "random weights" not in str(model.label) else None
        yield "model", ", ".join(filter(None, (model.label, model.file, weights)))
    yield "policy", run.policy.name


def _steps_to_reproduce(culprit: Culprit, run: Run, program: str | None, invocation: str | None) -> Iterator[str]:
    sides = (culprit.last_good, culprit.first_bad or culprit.candidates[-1])
    yield "# Compare " + " with ".join(" ".join(build_name(build).split()) for build in sides if build)
    if command := run.command:
        if program:  # the reader has builds of their own, and a cached one cannot find its libraries unaided
            names = "|".join(map(re.escape, program_names(program)))
            command = re.sub(rf"^(?:'[^']*|\S*)(?:{names})'? ", f"{program} ", command)
        variables = _variables(run.policy)
        yield scrub(command if command.startswith(variables) else f"{variables} {command}")
    if invocation:
        yield "# Or bisect it again"
        yield scrub(invocation)


def _variables(policy: Policy) -> str:
    return scrub(" ".join(f"{name}={shell_command([value])}" for name, value in policy.variables.items()))
