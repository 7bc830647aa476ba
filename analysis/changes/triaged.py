"""A triaged change keeps the series that its person saw, and takes in none that their word does not cover."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ...data.model.changes import Change, Shift, Triage
from ...data.model.series import grouped
from .fleet import Fleet, Span
from .grouping import Group, flaky_group, regroup, whole_group
from .series.findings import Finding

Owners = dict[Finding, str]  # the id of the triaged change that each finding belongs to


def keep_triaged_apart(groups: Sequence[Group], records: Sequence[Change], fleet: Fleet) -> Iterator[Group]:
    """The same findings, with a group for each triaged record that some of them still show."""
    words = {record.id: record.triage for record in records}
    steps = _owners([record for record in records if not record.flakes], fleet.findings, fleet)
    first_flakes = [finding for group in groups if group.flakes for finding in group.findings]
    flakes = _owners([record for record in records if record.flakes], first_flakes, fleet)

    for group in groups:
        owners = flakes if group.flakes else steps
        if owners.keys().isdisjoint(group.findings):
            yield group
            continue
        _admit_covered(group, owners, words, fleet)
        if group.flakes:
            owner_of_series = {finding.series: owners.get(finding) for finding in group.findings}
            for id, own in grouped(group.flakes, lambda f, owner=owner_of_series: owner[f.series]).items():
                yield flaky_group(own, fleet)._replace(record=id)
        else:
            yield from regroup([finding for finding in group.findings if finding not in owners], fleet)
    for id, own in grouped(steps, steps.__getitem__).items():
        yield whole_group(own, fleet)._replace(record=id)


def _admit_covered(group: Group, owners: Owners, words: Mapping[str, Triage], fleet: Fleet) -> None:
    for id in dict.fromkeys(owners[finding] for finding in group.findings if finding in owners):
        held = {finding.series for finding, owner in owners.items() if owner == id}
        for finding in group.findings:
            if finding not in owners and finding.series not in held and words[id].covers(fleet.shift(finding)):
                owners[finding] = id


def _owners(records: Sequence[Change], findings: Sequence[Finding], fleet: Fleet) -> Owners:
    """Each series that a person saw goes to one finding, the best matches first."""
    if not records:
        return {}
    by_series = defaultdict(list)
    for finding in findings:
        by_series[finding.kind, fleet.series[finding.series].id].append(finding)

    matches = []
    for record in records:
        narrowed = {shift.series.id: shift for shift in record.shifts}
        for seen in record.triage.seen:
            for finding in by_series[record.kind, seen.series.id]:
                shift = fleet.shift(finding)
                if _is_same_step(record, seen, finding, shift, fleet):
                    has_moved = not _overlap(fleet.locate(narrowed.get(seen.series.id, seen)), fleet.span(finding))
                    difference = 0 if shift.size == seen.size else abs(shift.size - seen.size)
                    matches.append(((has_moved, difference, record.id), finding))

    owners: Owners = {}
    settled: set[tuple[str, int]] = set()
    for (*_, id), finding in sorted(matches, key=lambda match: match[0]):
        if finding not in owners and (id, finding.series) not in settled:
            owners[finding] = id
            settled.add((id, finding.series))
    return owners


def _is_same_step(record: Change, seen: Shift, finding: Finding, shift: Shift, fleet: Fleet) -> bool:
    """It lies among the builds that were seen, or else it is of that size and noise may have moved it."""
    failure = fleet.failure(finding)
    if (failure and failure.signature) != (record.failure and record.failure.signature):
        return False
    if record.kind == "drift" and shift.is_worse != seen.is_worse:
        return False
    span = fleet.locate(seen)
    if record.flakes or _overlap(span, fleet.span(finding)):
        return True
    first, last = fleet.reach(finding) if seen.is_slight else fleet.span(finding)
    # Runs of the same build can turn a step after it into one under it, which is half a place away.
    return shift.is_about(seen) and (span is None or _overlap(span, (first - 1, last + 1)))


def _overlap(one: Span | None, other: Span) -> bool:
    return one is not None and one[0] <= other[1] and other[0] <= one[1]
