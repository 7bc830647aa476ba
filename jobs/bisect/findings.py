"""A step that the search has found, and what a bisection's record says of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...analysis.changes.environments import differences
from ...analysis.changes.libraries import mismatch
from ...analysis.profile.breakdown import Breakdown
from ...analysis.search.verdict import Step
from ...data.model.bisections import Culprit, Probe
from ...data.model.runs import Build
from ...data.text import listed
from .profiles import SPEED, breakdown_between, has_graph, with_benchmark
from .ranges import CommitRange, Range
from .runs import RunLog
from .symptoms import FailureSymptom, FigureKey, FigureSymptom, Symptom, failure_in, figures_of, is_skipped

_MOST_CANDIDATES = 1024  # of more, only the first and the last are kept


@dataclass(frozen=True)
class Finding:
    runs: RunLog
    span: Range
    symptom: Symptom
    step: Step
    drifted: bool = False

    def readings(self, index: int, at_least: int = 0) -> list[float]:
        return self.runs.readings(self.span, self.symptom, index, at_least)

    def value(self, index: int) -> float | None:
        """If the machine's speed drifted, only the last two runs count: the two sides took them in turn."""
        readings = self.readings(index)
        return self.symptom.value(readings[-2:] if self.drifted else readings)

    def breakdown(self) -> Breakdown | None:
        """Profiles the two sides, unless that has been done."""
        return breakdown_between(self.runs, self.span, self.symptom, *self.step.sides)

    def as_speed(self) -> "Finding":
        """The same step in the speed of its graph, if that has been measured, as it is for a breakdown. Else itself."""
        if not (isinstance(self.symptom, FigureSymptom) and has_graph(self.span, self.symptom)):
            return self
        span, key = with_benchmark(self.span, SPEED), FigureKey(SPEED, self.symptom.subject.test)
        figures = (figures_of(run).get(key) for run in self.runs.at(span, self.step.known_bad))
        if not (figure := next(filter(None, figures), None)):
            return self
        speed = FigureSymptom(key, figure.subject, rising=self.symptom.improvement, swept=self.symptom.swept)
        return replace(self, span=span, symptom=speed)

    def culprit(self) -> Culprit:
        span, step = self.span, self.step
        indices = step.candidates
        if len(indices) > _MOST_CANDIDATES:
            indices = indices[0], indices[-1]
        first_bad, title, last_good = None, None, self._build(step.last_good)
        if step.first_bad is not None and not self.missing_releases(step.first_bad):
            first_bad = self._build(step.first_bad)
        elif step.first_bad is not None and span.base.source.origin.releases:
            first_bad = span.build(step.first_bad)  # with no hash, since any commit of the release may be to blame
        if isinstance(span, CommitRange) and span.base.source.origin.repo:
            last_good = span.groups[step.last_good][-1].build
            title = None if step.first_bad is None else span.groups[step.first_bad][0].title
        return Culprit(
            first_bad=first_bad,
            candidates=tuple(build for i in indices for build in (*self.missing_releases(i), self._build(i))),
            confidence=step.confidence,
            title=title,
            improvement=self.symptom.improvement,
            last_good=last_good,
            before=self.value(step.last_good),
            after=self.value(step.known_bad),
        )

    def missing_releases(self, index: int) -> list[Build]:
        """The numbers just before this release that the folder or the site lacks."""
        older, newer = self.span.build(index - 1).number, self.span.build(index).number
        if self.span.base.source.origin.repo or older is None or newer is None:
            return []
        return [Build(number=number) for number in range(older + 1, newer)]

    def release_commits(self) -> list[tuple[str, str]]:
        """Where the step is a release, the hash and subject of each commit that it adds."""
        if self.step.first_bad is None:
            return []
        return self.span.base.source.commits_between(*(self.span.point(side).revision for side in self.step.sides))

    def probes(self) -> Iterator[Probe]:
        for index in sorted({index for index, _ in self.runs.within(self.span)}):
            runs = self.runs.at(self.span, index)
            yield Probe(
                build=self.span.build(index),
                place=index,
                values=() if isinstance(self.symptom, FailureSymptom) else tuple(self.readings(index)),
                failures=sum(failure_in(run) is not None for run in runs),
                skipped=runs[-1].failure.signature if runs[-1].failure and is_skipped(runs[-1]) else None,
            )

    def caveats(self) -> Iterator[str]:
        span, step = self.span, self.step
        good, bad = (self.runs.at(span, side)[-1].environment for side in step.sides)
        if exposed := mismatch(bad.facts):
            yield f"The binary was {exposed}. The commit may only have exposed that."
        if changed := differences(good, bad):
            yield f"The two sides also differ in this: {'; '.join(difference.text for difference in changed)}."
        if isinstance(span, CommitRange) and step.first_bad is not None:
            parent, commit = span.groups[step.first_bad - 1][-1], span.groups[step.first_bad][0]
            touched = [name for name in span.base.policy.variables if span.base.source.mentioning(name, parent, commit)]
            if names := listed(touched):
                yield f"The commit adds or removes a use of {names}, which the policy sets. Other runs may be fine."
        if self.drifted:
            yield "The machine's own speed changed during the search, so each run was read against a reference."
        unread = (index for index, run in self.runs.within(span) if self.symptom.read(run) is None)
        if step.first_bad is None and any(index in step.candidates for index in unread):
            yield "Some of the candidates do not build, or fail in another way, so they cannot be told apart."

    def _build(self, index: int) -> Build:
        """A release's folder gives only its number, but its runs may report its hash too."""
        is_release = isinstance(self.span, CommitRange) and not self.span.base.source.origin.repo
        runs = self.runs.at(self.span, index) if is_release else []
        return runs[-1].build if runs else self.span.build(index)


@dataclass(frozen=True)
class Ends:
    """The two builds whose figures are being compared. They are all that is known until a step is."""

    runs: RunLog
    span: Range
    symptom: FigureSymptom
    indices: tuple[int, int]

    def readings(self) -> list[list[float]]:
        """As many of each, since only those were taken in turn. It takes no run, since the time may be up."""
        read = [(index, self.symptom.read(run)) for index, run in self.runs.within(self.span)]
        sides = [[value for index, value in read if index == end and value is not None] for end in self.indices]
        return [values[: min(map(len, sides))] for values in sides]


def is_convincing(found: Sequence[Finding]) -> bool:
    return any(finding.step.confidence > 0.5 for finding in found)
