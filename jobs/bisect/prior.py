"""All that is known of a range before it is measured: its files, its text and its stored results."""

from statistics import median

from ...analysis.search.prior import assertion_in, clued, hinted, suspicion
from ...data.model.runs import Subject
from ...data.store.bisections import stored_levels
from ...data.store.selection import Selection
from .lines import Commits
from .questions import Fault, Question
from .runs import Ledger, Track


def suspects(track: Track, line: Commits, signature: str | None) -> list[float]:
    """A weight for each place, by what its commit changes."""
    source, ends = track.base.source, (line.groups[0][0], line.groups[-1][-1])
    clues = [*track.base.policy.variables, *assertion_in(signature or "")]
    commits = {commit for clue in clues for commit in source.mentioning(clue, *ends)}
    places = {place for place, group in enumerate(line.groups) if group[0].key in commits}
    return clued([suspicion(group[0].paths) for group in line.groups], places)


def prior(
    ledger: Ledger, track: Track, line: Commits, question: Question, before: list[float], after: list[float]
) -> list[float]:
    """Those weights in the light of stored results, given the values at the ends."""
    levels = _stored(ledger, track, line, question.subject, isinstance(question, Fault))
    if isinstance(question, Fault):
        return hinted(suspects(track, line, question.failure.signature), levels, 2 if question.rising else 0)
    weights = suspects(track, line, None)
    return hinted(weights, levels, median(after) / median(before)) if after and before and median(before) else weights


def _stored(ledger: Ledger, track: Track, line: Commits, subject: Subject, passes: bool) -> dict[int, float]:
    """Levels by place, from whichever like series of this machine has the most builds in the range."""
    measurer, builds = ledger.measurer, [(p, r.build) for p, group in enumerate(line.groups) for r in group]
    places = {build.commit[:7]: place for place, build in builds if build.commit}
    numbered = {build.number: place for place, build in builds if build.number is not None}
    device = subject.device and subject.device.name
    selection = Selection(
        machine=track.base.machine or measurer.machine, device=device, policy=track.base.policy.name,
        benchmark=subject.benchmark, test=subject.test,
    )  # fmt: skip
    found: list[dict[int, float]] = [{}]
    for series in stored_levels(measurer.store, selection, subject.size_bytes, but=ledger.id):
        found.append({})
        for commit, number, value, failing in series:
            place = places.get(commit[:7]) if commit and places else numbered.get(number or -1)
            if place is not None and (level := 1 - failing if passes else value) is not None:
                found[-1][place] = level
    return max(found, key=len)
