"""Every series' summary, with what its keys stand for: all that is needed to weigh findings together."""

import math
from collections.abc import Hashable, Iterable, Mapping
from operator import attrgetter

import numpy as np

from ...data.model.changes import Change, Shift
from ...data.model.runs import Build, Failure
from ...data.model.series import Series, grouped
from ...data.model.snapshot import Snapshot
from ..stats.noise import USUAL, Noise, from_siblings
from .discoveries import without_chance_findings
from .series.findings import Finding, Mark, Summary
from .thresholds import THRESHOLDS

# Places count half-steps along the mainline: a build's is even, and the gap after it odd.
Span = tuple[int, int]
_BUILDLESS = 2**40  # a benchmark that needs no build takes its place from the clock, beyond any build's


class Fleet:
    def __init__(self, snapshot: Snapshot, summaries: Mapping[int, Summary]) -> None:
        # An op with no findings counts for nothing, whether or not the snapshot happens to hold it.
        self.series = {k: one for k, one in snapshot.series.items() if not one.is_profiled_op or summaries[k].findings}
        self.summaries = summaries = {key: summaries[key] for key in self.series}
        self.builds, self.environments = snapshot.builds, snapshot.environments
        self.mainline = {key: stored for key, stored in self.builds.items() if stored.position is not None}
        self._places = {stored.build: 2 * (stored.position or 0) for stored in self.mainline.values()}
        self.findings = [finding for summary in summaries.values() for finding in summary.findings]
        self.runs = snapshot.run_details([f.end.run for f in self.findings if f.kind in ("failure", "policy")])
        regressions = (change for change in snapshot.changes if change.kind == "regression" and not change.withdrawn)
        self._shown = {(shift.series.id, shift.end.name) for change in regressions for shift in change.shifts}
        self._reaches = np.array([self.reach(finding) for finding in self.findings])

        # These arrays have a row for each series, since every change asks which of them it spares.
        self.rows = {key: row for row, key in enumerate(summaries)}
        self.records = np.fromiter(self.series.values(), object)
        self.ids = np.array([series.id for series in self.series.values()], object)
        ends = [mark for summary in summaries.values() for mark in (summary.first, summary.last)]
        self.extents = np.array([self.place(mark) if mark else np.nan for mark in ends]).reshape(-1, 2)
        self.sigmas = np.array([summary.noise.sigma for summary in summaries.values()])
        self.tests = _numbered(map(attrgetter("benchmark", "test", "op", "size_bytes"), self.series.values()))
        self.setups = _numbered(map(attrgetter("setup"), self.series.values()))

        # For each series, those on its device and driver that have the same benchmark, or the same test too.
        self.same_benchmark: dict[int, list[int]] = {}
        self.same_test: dict[int, list[int]] = {}
        noises: dict[int, Noise] = {}
        series = self.series
        for keys in grouped(series, lambda key: (device_and_driver(series[key]), series[key].benchmark)).values():
            self.same_benchmark |= dict.fromkeys(keys, keys)
            for same in grouped(keys, lambda key: self.tests[self.rows[key]]).values():
                self.same_test |= dict.fromkeys(same, same)
                gaps = [gap for key in same if (gap := summaries[key].last_gap) is not None]
                noises |= dict.fromkeys(same, from_siblings([summaries[key].noise for key in same], gaps) or USUAL)

        # A finding that scores 1 is believed by itself. The more series there are, the more will stray by chance.
        counted = {key: summaries[key] for key, one in series.items() if not one.is_profiled_op}
        penalty = 1 + THRESHOLDS.fleet_penalty * math.log(1 + len(counted) / 10)
        scores = {finding: finding.score(noises[finding.series]) / penalty for finding in self.findings}
        self.scores = without_chance_findings(scores, counted)

    def build(self, mark: Mark | None) -> Build | None:
        return mark and self.builds[mark.build].build

    def place(self, mark: Mark) -> int:
        position = self.builds[mark.build].position
        return 2 * (_BUILDLESS + int(mark.time) if position is None else position)

    def span(self, finding: Finding) -> Span:
        """The first and the last place at which it can have happened."""
        return _between(self.place(finding.start or finding.end), self.place(finding.end))

    def locate(self, stored: Change | Shift) -> Span | None:
        """The span of a stored change or shift, if its builds have places."""
        start, end = self._place_of(stored.start or stored.end), self._place_of(stored.end)
        return None if start is None or end is None else _between(start, end)

    def _place_of(self, build: Build) -> int | None:
        """More may have been learnt of the build since, such as its number, or its runs may have been forgotten."""
        if build in self._places:
            return self._places[build]
        same = next((place for other, place in self._places.items() if other.is_same(build)), None)
        if same is not None or build.label or (build.number is None and build.committed_at is None):
            return same
        order = attrgetter("committed_at" if build.number is None else "number")
        known = [(order(other), place) for other, place in self._places.items() if order(other) is not None]
        return max((place for value, place in known if value < order(build)), default=-2) + 1

    def reach(self, finding: Finding) -> Span:
        """The same, allowing for noise."""
        first, last = (self.builds[build].position for build in finding.reach) if finding.reach else (None, None)
        span = self.span(finding)
        if first is None or last is None:
            return span
        return min(span[0], 2 * first + 1), max(span[1], 2 * last - 1)

    def findings_near(self, span: Span) -> list[Finding]:
        near = np.flatnonzero(overlapping(self._reaches, span))
        return [self.findings[index] for index in near if self.findings[index].kind != "policy"]

    def measured_across(self, span: Span) -> np.ndarray:
        """For each row, whether the series was measured on both sides."""
        return (self.extents[:, 0] <= span[0]) & (span[1] <= self.extents[:, 1])

    def failure(self, finding: Finding) -> Failure | None:
        details = self.runs.get(finding.end.run)
        return details.failure if details and finding.kind == "failure" else None

    def shift(self, finding: Finding) -> Shift:
        series, control = self.series[finding.series], finding.control
        is_ratio = series.measure.has_direction and self.summaries[finding.series].logarithmic
        is_ratio = is_ratio and series.measure.speedup(finding.before, finding.after) is not None
        return Shift(
            series=series,
            before=finding.before,
            after=finding.after,
            estimated_ratio=round(math.exp(series.measure.sign * finding.size), 6) if is_ratio else None,
            start=self.build(finding.start),
            end=self.builds[finding.end.build].build,
            runs_after=finding.runs_after,
            recovered=self.build(finding.recovered),
            baseline=None if finding.baseline is None else self.series[finding.baseline],
            control=control and ("moved" if control.moved else "held"),
            control_value=control and control.value,
            stopped=finding.kind == "stopped",
        )

    def add(self, findings: Iterable[Finding]) -> None:
        """Findings that no series shows by itself. They are no matter of noise, and spare or hit no other."""
        for finding in findings:
            self.findings.append(finding)
            self.scores[finding] = finding.score()

    def was_shown(self, finding: Finding) -> bool:
        """Whether it was part of a listed regression when the snapshot was taken."""
        end = self.builds[finding.end.build].build
        return finding.size < 0 and (self.series[finding.series].id, end.name) in self._shown

    def by_device(self, findings: Iterable[Finding]) -> Iterable[list[Finding]]:
        return grouped(findings, lambda finding: device_and_driver(self.series[finding.series])).values()

    def largest_first(self, findings: Iterable[Finding]) -> list[Finding]:
        """Speed comes before placement, which explains it, and a GPU before software. An op's size is its cost."""

        def rank(finding: Finding) -> tuple[bool, bool, float, str]:
            series = self.series[finding.series]
            return not series.measure.has_direction, series.is_software, -abs(finding.cost or finding.size), series.id

        return sorted(findings, key=rank)


def device_and_driver(series: Series) -> tuple[str | None, ...]:
    return series.machine, series.device_id, series.driver


def _between(start: int, end: int) -> Span:
    """A forgotten build has the place of the gap that it left, so that gap is part of the span."""
    return (start | 1, (end - 1) | 1) if end > start else (end, end)


def overlapping(spans: np.ndarray, span: Span) -> np.ndarray:
    return (spans[:, 0] <= span[1]) & (span[0] <= spans[:, 1])


def _numbered(values: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])
