"""Ids for runs that are read from files, and how to tell that two of them are one process read twice.

A log is imported again when it has grown, has gained its `build:` line, or has had its labels mapped. Its runs then
get other ids, but ones that begin the same. Of two such runs, one that says all that the other does replaces it.
"""

from collections import Counter
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from ..model.runs import Build, Policy
from ..model.series import Topic
from .database import Connection, stage

UNMAPPED = "The build's label is the file's own."
_encode = msgspec.json.Encoder().encode


class _Telling(NamedTuple):
    """What one reading of a process says."""

    id: str
    stored: bool
    build: Build
    policy: str
    unmapped: bool
    figures: list[list[float | None]]


def content_id(beginning: object, build: Build, policy: Policy, content: object, seen: Counter[bytes]) -> str:
    """STEM.NUMBER.REST. The stem comes from the first row alone; `seen` numbers the runs that begin alike."""
    stem = blake2b(_encode(beginning), digest_size=9).hexdigest()
    placed = _encode((stem, build, policy.name))
    repeat = seen.get(placed, 0)
    seen[placed] = repeat + 1
    rest = blake2b(placed + _encode(content), digest_size=6).hexdigest()
    return f"{stem}{f'-{repeat}' if repeat else ''}.{build.number or 0}.{rest}"


def retold(connection: Connection, builds: list[Build], topics: list[Topic], uploader: str | None) -> list[str]:
    """The ids, in `incoming_runs` or in the store, of the runs that another says all of."""
    # Two runs that one file holds side by side are two processes, however alike.
    pairs = connection.execute(
        """
        WITH new AS MATERIALIZED (
            SELECT id, split_part(id, '.', 1) AS stem, split_part(id, '.', 2) AS number, coalesce(source, '') AS source
            FROM incoming_runs WHERE number != ''
        ), others AS MATERIALIZED (
            SELECT id, split_part(id, '.', 1) AS stem, split_part(id, '.', 2) AS number, known.source
            FROM runs LEFT JOIN known USING (id)
            WHERE stem IN (SELECT stem FROM new) AND uploader IS NOT DISTINCT FROM ?
            UNION ALL FROM new
        ), pairs AS (
            SELECT new, others FROM new JOIN others USING (stem, number)
            UNION ALL SELECT new, others FROM new JOIN others USING (stem)
                WHERE new.number != '0' AND others.number = '0'
            UNION ALL SELECT new, others FROM new JOIN others USING (stem)
                WHERE new.number = '0' AND others.number != '0'
        )
        SELECT new.id, others.id FROM pairs WHERE new.source IS DISTINCT FROM others.source ORDER BY ALL
        """,
        [uploader],
    ).fetchall()
    if not pairs:
        return []
    tellings = _tellings(connection, {run for pair in pairs for run in pair}, builds, topics)
    dropped: set[str] = set()
    spent: set[str] = set()  # one stored run accounts for one incoming run, and the other way round
    for new, other in ((tellings[a], tellings[b]) for a, b in pairs):
        if not {new.id, other.id} & dropped and not (other.stored and {new.id, other.id} & spent):
            for fuller, lesser in ((other, new), (new, other)):
                if _says_all(fuller, lesser):
                    dropped.add(lesser.id)
                    spent.add(fuller.id)
                    break
    return sorted(dropped)


def _says_all(one: _Telling, other: _Telling) -> bool:
    if one.figures[: len(other.figures)] != other.figures:
        return False
    if one.unmapped and not other.unmapped and len(one.figures) == len(other.figures):
        return False
    mine, theirs = one.build, other.build
    same_commit = not theirs.commit or (mine.commit or "").startswith(theirs.commit)
    numbered_since = theirs.number is None and mine.number is not None and not mine.commit  # by --build
    if theirs.number not in (None, mine.number) or not (same_commit or numbered_since):
        return False
    if other.unmapped and not one.unmapped:
        return True
    return one.policy == other.policy and (mine.label == theirs.label or (theirs.label is None and one.unmapped))


def _tellings(connection: Connection, ids: set[str], builds: list[Build], topics: list[Topic]) -> dict[str, _Telling]:
    stage(connection, "kin", {"id": "VARCHAR"}, [{"id": run} for run in ids])
    # Placement is worked out from the whole log and comes last, so it does not stay put as rows are added.
    incoming = connection.execute(
        """
        SELECT id, build, policy, note, list([value, stddev] ORDER BY ordinal) FILTER (NOT list_contains(?, topic))
        FROM kin JOIN incoming_runs USING (id) JOIN incoming_measurements ON run = id GROUP BY ALL
        """,
        [[index for index, topic in enumerate(topics) if topic.subject.benchmark == "placement"]],
    ).fetchall()
    stored = connection.execute("""
        SELECT runs.id, reported_builds.record, policy, note,
            list([value, stddev] ORDER BY ordinal) FILTER ((subjects.record->>'$.subject.benchmark') != 'placement')
        FROM kin JOIN runs USING (id) JOIN reported_builds ON reported_builds.key = runs.reported_build_key
        JOIN measurements ON run_key = runs.key JOIN subjects ON subjects.key = subject_key GROUP BY ALL
    """).fetchall()
    return {
        run: _Telling(
            run, is_stored, msgspec.json.decode(build, type=Build) if is_stored else builds[build], policy,
            note == UNMAPPED, figures or [],
        )
        for is_stored, rows in ((False, incoming), (True, stored))
        for run, build, policy, note, figures in rows
    }  # fmt: skip
