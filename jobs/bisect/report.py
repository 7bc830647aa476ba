"""A bisection in words: its progress, its verdict, and the report for llama.cpp's bug form."""

import math
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...analysis.profile.breakdown import Breakdown
from ...analysis.profile.text import projection_text, where_the_time_went
from ...analysis.stats.noise import FLOOR, from_repeats
from ...collectors.backends import perf_logger
from ...collectors.benchmarks.ops.choice import writes_cases
from ...collectors.benchmarks.workload import Workload
from ...collectors.machine.system import program_names, with_variables
from ...data.model.bisections import Bisection, Culprit
from ...data.model.devices import SEPARATOR
from ...data.model.profiles import PROFILE
from ...data.model.runs import Build, Policy, Run, Subject
from ...data.model.series import Aliases, Topic, derive_series
from ...data.privacy import scrub
from ...data.text import (
    counted,
    format_bytes,
    format_change,
    format_value,
    listed,
    markdown_code,
    markdown_table,
    markdown_text,
)
from ..measure.points import Point
from ..tune.workarounds import COLUMNS, Workarounds
from .command import command_for, compare_command
from .findings import Ends, Finding
from .ranges import CommitRange
from .symptoms import FailureSymptom, Symptom

_MOST_LISTED = 12  # candidates
_MEDIAN_ERROR = 1.25  # a median's standard error over a mean's


def build_name(build: Build) -> str:
    if not build.short_commit:
        return build.name
    return build.short_commit if build.number is None else f"{build.short_commit} (b{build.number})"


def verdict(culprits: Sequence[Culprit], symptom: Symptom) -> str:
    sentences = []
    for culprit in culprits:
        if culprit.first_bad:
            blame = f"{'Then' if sentences else _role(culprit)}: {build_name(culprit.first_bad)}"
            if added := _commits_in_release(culprit):
                blame += f", which adds {added} commits"
        else:
            blame = f"No single commit can be named. Candidates: {_from_first_to_last(culprit.candidates)}"
        sentences.append(f"{blame}, {outcome(culprit, symptom)}.")
    return " ".join(sentences)


def outcome(culprit: Culprit, symptom: Symptom) -> str:
    before, after = symptom.format(culprit.before), symptom.format(culprit.after)
    return f"{_confidence(culprit)}; {symptom.name} goes from {before} to {after}"


def progress(guess: Finding, likeliest: range) -> str:
    def ends(indices: Sequence[int]) -> str:
        return _from_first_to_last([guess.span.build(indices[0]), guess.span.build(indices[-1])])

    suspects = guess.step.candidates
    sentences = [f"{len(suspects)} suspects left, {ends(suspects)}." if suspects[1:] else f"Checking {ends(suspects)}."]
    if len(likeliest) < len(suspects):
        among = f"one of the {len(likeliest)} from " if likeliest[1:] else ""
        sentences.append(f"Most likely it is {among}{ends(likeliest)}.")
    if guess.drifted:
        sentences.append("The machine's speed changed, so the search has begun again.")
    return " ".join(sentences)


def known_so_far(culprit: Culprit) -> str:
    ends, figures = _from_first_to_last(culprit.candidates), ""
    if culprit.before and culprit.after is not None:
        figures = f", where the figure goes from {format_value(culprit.before)} to {format_value(culprit.after)}"
    return f"So far the suspects are {ends} ({_confidence(culprit)}){figures}."


def figures_at(ends: Ends) -> str | None:
    """The older build's first. None until both have run."""
    (before, after), symptom = ends.readings(), ends.symptom
    if not (before and after):
        return None
    old, new = (symptom.format(symptom.value(readings)) for readings in (before, after))
    return f"{symptom.name} is {old} in {counted(len(before), 'run')} and {new} in {len(after)}"


def no_difference(ends: Ends) -> str:
    """Both figures, and the smallest loss that they rule out at about 95% confidence."""
    (before, after), symptom = ends.readings(), ends.symptom
    old, new = symptom.value(before), symptom.value(after)
    if not old or new is None:
        return ""
    loss = old - new if symptom.subject.better == "higher" else new - old
    error = _MEDIAN_ERROR * from_repeats([before, after]).sigma * math.sqrt(1 / len(before) + 1 / len(after))
    limit = max((max(loss, 0) + 2 * error) / abs(old), FLOOR)
    return f"{figures_at(ends)}, which rules out a loss of more than {limit:.1%}."


def what_to_try_next(workload: Workload) -> str:
    ideas = ["a wider range", "the variables that were set when it was slow (--policy VAR=VALUE)"]
    if workload.bench in ("llama-bench", PROFILE):
        ideas += ["the same model and flags", "a long context (--test tg128@d16384)", "one op (--op)"]
    return f"Try {listed(ideas, word='or')}. If the old build is slow now too, the driver or the machine has changed."


def time_went(breakdown: Breakdown) -> str:
    return "; ".join(filter(None, (where_the_time_went(breakdown), projection_text(breakdown)))) + "."


def bug_report(
    bisection: Bisection, found: Sequence[Finding], workarounds: Workarounds | None, invocation: str | None
) -> str:
    """`workarounds` is None where none was looked for."""
    finding = found[0]
    symptom, bad_run = finding.symptom, finding.runs.at(finding.span, finding.step.known_bad)[-1]
    steps = _steps_to_reproduce(bisection.culprits[0], finding, bad_run, invocation)
    heading = "First Improved Commit" if symptom.improvement else "First Bad Commit"  # the second is the form's own
    blames = [_blame(bisection.culprits[0]), _release_commits(finding), *map(_blame, bisection.culprits[1:])]
    options = finding.span.base.source.unusual_options(finding.span.point(finding.step.known_bad).revision)
    sections = {
        heading if bisection.clean is None else "Boundary": "\n\n".join(filter(None, blames)),
        "Problem description": "\n\n".join([_values(bisection, found), *map(markdown_text, bisection.notes)]),
        "Where the time went": "\n\n".join(map(markdown_text, bisection.time_went)),
        "Workarounds": None if workarounds is None else _workarounds(workarounds),
        "Hardware": markdown_table(["", "Fingerprint"], _fingerprint(bad_run, symptom.subject, options)),
        "Steps to reproduce": markdown_code("\n".join([*steps, *_carrying_on(finding, bad_run)]), "shell"),
    }
    if isinstance(symptom, FailureSymptom):
        sections["Relevant log output"] = markdown_code(symptom.failure.log or symptom.name)
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text) + "\n"


def _role(culprit: Culprit) -> str:
    noun = "release" if _commits_in_release(culprit) else "commit"
    return f"First improved {noun}" if culprit.improvement else f"First bad {noun}"


def _commits_in_release(culprit: Culprit) -> int | None:
    """If what is named is a release of several commits."""
    good, bad = culprit.last_good, culprit.first_bad
    if good and bad and not bad.commit and good.number and bad.number and bad.number > good.number + 1:
        return bad.number - good.number
    return None


def _release_commits(finding: Finding) -> str | None:
    if not finding.span.base.source.origin.releases:
        return None
    good, bad = (finding.span.build(side) for side in finding.step.sides)
    if good.number is None or bad.number is None:
        return None
    between = f"{good.name}...{bad.name}"
    link = f"[{between}]({bad.repository}/compare/{between}) has {counted(bad.number - good.number, 'commit')}."
    commits = [f"- {commit[:9]} {markdown_text(title)}" for commit, title in finding.release_commits()[:_MOST_LISTED]]
    return "\n\n".join(filter(None, (link, "\n".join(commits))))


def _carrying_on(finding: Finding, run: Run) -> Iterator[str]:
    """For a maintainer, the command that finds the commit inside a release."""
    good, bad = (finding.span.build(side) for side in finding.step.sides)
    if finding.span.base.source.origin.releases and (bad.number or 0) - (good.number or 0) > 1:
        symptom = finding.symptom
        if isinstance(symptom, FailureSymptom):
            subject, failure = symptom.subject, symptom.failure
        else:  # a kernel's subject is that of one shape, which may not have moved
            subject, failure = replace(symptom.subject, op=symptom.key.op), None
        [series] = derive_series([Topic(run.machine, run.policy.name, subject)], Aliases())
        if command := command_for(good, bad, series, run, failure):
            yield from ("# In a configured checkout, this finds the commit", scrub(command))


def _from_first_to_last(builds: Sequence[Build]) -> str:
    return " to ".join(dict.fromkeys(build_name(builds[end]) for end in (0, -1)))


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


def _sides(culprit: Culprit, finding: Finding) -> tuple[Build | None, Build]:
    """The builds that were measured on each side. The likeliest candidates may all lie before the second."""
    return culprit.last_good, culprit.first_bad or finding.span.build(finding.step.known_bad)


def _values(bisection: Bisection, found: Sequence[Finding]) -> str:
    rows, symptom = [], found[0].symptom
    for culprit, finding in zip(bisection.culprits, found, strict=True):
        good, bad = _sides(culprit, finding)
        before, after, change = culprit.before, culprit.after, ""
        if before and after is not None and not isinstance(symptom, FailureSymptom):
            change = format_change(after / before)
        rows.append((good and build_name(good), build_name(bad), symptom.format(before), symptom.format(after), change))
    table = markdown_table(["From", "To", "Before", "After", "Change"], rows, right=["Before", "After", "Change"])
    evidence = f"{counted(bisection.runs, 'run')} of {counted(bisection.builds, 'build')}"
    return f"{markdown_text(symptom.name)}, from {evidence}:\n\n{table}"


def _workarounds(found: Workarounds) -> str:
    text = markdown_text(" ".join(found.sentences))
    return f"{text}\n\n{markdown_table(COLUMNS, found.rows, ['Result'])}" if found.rows else text


def _fingerprint(run: Run, subject: Subject, options: str | None) -> Iterator[tuple[str, str]]:
    """`options` are the build's that differ from the defaults, where that is known."""
    yield "machine", run.machine
    if fingerprint := run.environment.fingerprint:
        yield "CPU", f"{fingerprint.cpu}, {fingerprint.cores} cores, {format_bytes(fingerprint.memory_bytes)}"
    if subject.device:
        yield "device", subject.device.name
    elif fingerprint and fingerprint.gpus:
        yield "devices", SEPARATOR.join(gpu.name for gpu in fingerprint.gpus)
    facts = run.environment.facts | ({} if options is None else {"build options": options or "the defaults"})
    yield from ((name, scrub(value)) for name, value in facts.items())
    if model := subject.model:
        weights = "random weights" if model.random_weights and "random weights" not in str(model.label) else None
        yield "model", ", ".join(filter(None, (model.label, model.file, weights)))
    yield "policy", run.policy.name


def _steps_to_reproduce(culprit: Culprit, finding: Finding, run: Run, invocation: str | None) -> Iterator[str]:
    good, bad = _sides(culprit, finding)
    point, model = finding.span.base, finding.symptom.subject.model
    yield "# Compare " + " with ".join(" ".join(build_name(build).split()) for build in (good, bad) if build)
    has_cases = writes_cases(point.workload)  # whose file numbers the ops as one build does, and is gone by now
    if run.command and not has_cases:
        yield scrub(_own_command(run.command, point, run.policy))
    has_our_model = model and model.random_weights and point.workload.bench in ("llama-bench", PROFILE)
    if good and isinstance(finding.span, CommitRange) and (has_cases or has_our_model):
        yield from ["# Or, without that model's file"] if has_our_model else []
        yield scrub(compare_command(good, bad, point, run, model))
    if invocation:
        yield "# Or bisect it again"
        yield scrub(invocation)


def _own_command(command: str, point: Point, policy: Policy) -> str:
    """The program's, for a reader who has builds of their own. A cached one cannot find its libraries unaided."""
    if program := point.benchmark.target:
        names = "|".join(map(re.escape, program_names(program)))
        command = re.sub(rf"^(?:'[^']*|\S*)(?:{names})'? ", f"{program} ", command)
    variables = policy.variables | ({perf_logger.VARIABLE: "1"} if point.workload.bench == PROFILE else {})
    return command if command.startswith(scrub(with_variables(variables, ""))) else with_variables(variables, command)
