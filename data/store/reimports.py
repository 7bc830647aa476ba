"""Ids for runs that are read from files, and how to tell that two of them are one process read twice.

A log is imported again when it has grown, has gained its `build:` line, or has had its labels mapped. Its runs then
get other ids, but ones that begin the same. Of two such runs, one that holds all that the other does supersedes it.

One that is imported again with other options gets ids that share nothing, and is known by its `printout`.
"""

from collections import Counter
from collections.abc import Collection
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from ..model.runs import Build, Policy
from .batch import Batch
from .database import Connection, stage
from .derive import touch

UNMAPPED = "The build's label is the file's own."
_encode = msgspec.json.Encoder().encode
_HASHES = {size: blake2b(digest_size=size) for size in (6, 7, 9)}  # a copy takes half as long as a new one


class _Version(NamedTuple):
    """What one import made of a process."""

    stored: bool
    build: Build
    policy: str
    unmapped: bool
    figures: list[list[float | None]]


def content_id(
    beginning: object, build: Build, policy: Policy, content: object, repeats: Counter[bytes]
) -> tuple[str, int]:
    """STEM.NUMBER.REST, and how many runs in `repeats` began alike. The stem comes from the first row alone."""
    stem = _hash(_encode(beginning), 9).hex()
    identity = _encode((stem, build, policy.name))
    repeat = repeats.get(identity, 0)
    repeats[identity] = repeat + 1
    rest = _hash(identity + _encode(content), 6).hex()
    return f"{stem}{f'-{repeat}' if repeat else ''}.{build.number or 0}.{rest}", repeat


def _hash(data: bytes, size: int) -> bytes:
    state = _HASHES[size].copy()
    state.update(data)
    return state.digest()


def leave_out_superseded(
    connection: Connection, batch: Batch, uploader: str | None, import_id: str | None
) -> dict[str, int]:
    """Take the runs that another supersedes out of `incoming_runs`. Stored ones are returned, with their sizes."""
    # Two runs that one file holds side by side are two processes, however alike.
    [(only_file,)] = connection.execute(
        "SELECT CASE WHEN count(DISTINCT coalesce(source, '')) = 1 THEN first(source) END FROM incoming_runs"
    ).fetchall()
    elsewhere = "NOT coalesce(import_id = $import AND runs.source = $file, false)"
    file = {"import": import_id, "file": only_file}
    if only_file and not connection.execute(f"SELECT 1 FROM runs WHERE {elsewhere} LIMIT 1", file).fetchall():
        return {}
    pairs = connection.execute(
        f"""
        WITH new AS MATERIALIZED (
            SELECT id, split_part(id, '.', 1) AS stem, split_part(id, '.', 2) AS number, coalesce(source, '') AS source
            FROM incoming_runs WHERE number != ''
        ), others AS MATERIALIZED (
            SELECT id, split_part(id, '.', 1) AS stem, split_part(id, '.', 2) AS number, known.source
            FROM runs LEFT JOIN known USING (id)
            WHERE {elsewhere} AND stem IN (SELECT stem FROM new) AND uploader IS NOT DISTINCT FROM $uploader
            UNION ALL FROM new WHERE $file IS NULL
        ), pairs AS (
            SELECT new, others FROM new JOIN others USING (stem, number)
            UNION ALL SELECT new, others FROM new JOIN others USING (stem)
                WHERE new.number != '0' AND others.number = '0'
            UNION ALL SELECT new, others FROM new JOIN others USING (stem)
                WHERE new.number = '0' AND others.number != '0'
        )
        SELECT new.id, others.id FROM pairs WHERE new.source IS DISTINCT FROM others.source ORDER BY ALL
        """,
        file | {"uploader": uploader},
    ).fetchall()
    if not pairs:
        return {}
    versions = _versions(connection, {run for pair in pairs for run in pair}, batch)
    dropped: set[str] = set()
    matched: set[str] = set()  # one stored run accounts for one incoming run, and the other way round
    for new, other in pairs:
        if {new, other} & dropped or (versions[other].stored and {new, other} & matched):
            continue
        for fuller, lesser in ((other, new), (new, other)):
            if _supersedes(versions[fuller], versions[lesser]):
                dropped.add(lesser)
                matched.add(fuller)
                break
    stage(connection, "superseded", {"id": "VARCHAR"}, [{"id": run} for run in dropped])
    stored = connection.execute("""
        DELETE FROM incoming_runs WHERE id IN (FROM superseded);
        DELETE FROM incoming_measurements WHERE run IN (FROM superseded);
        SELECT id, count(*) FROM superseded JOIN runs USING (id) JOIN measurements ON run_key = key GROUP BY id
    """)
    return dict(stored.fetchall())


def printout_of(written: object) -> int:
    """A number for a process's output, which JSON can carry."""
    return int.from_bytes(_hash(_encode(written), 7)) >> 3


def earlier_copies(
    connection: Connection, uploader: str | None, leaving: Collection[str]
) -> tuple[dict[str, int], int]:
    """Find the stored runs that are the same process as one of `incoming_runs`, which have just been stored.

    Those in the same series and build would pass for repeats, and are returned with their sizes, to be removed. The
    others are counted. They stay, since the user asked for both, but the view `copies` keeps them out of analysis.
    """
    [(found,)] = connection.execute(
        """
        CREATE OR REPLACE TEMP TABLE twins AS
        SELECT old.id, old.key, new.id AS new_id FROM runs AS old JOIN incoming_runs AS new USING (printout)
        WHERE old.id != new.id AND old.uploader IS NOT DISTINCT FROM ?
        """,
        [uploader],
    ).fetchall()
    if not found:
        return {}, 0
    touch(connection, "SELECT subject_key FROM measurements WHERE run_key IN (SELECT key FROM twins)")
    rows = connection.execute("""
        SELECT twins.id, count(DISTINCT old.ordinal),
            bool_or(old.series_key = new.series_key AND old.build_key = new.build_key AND twins.key < runs.key)
        FROM twins JOIN runs ON runs.id = new_id JOIN points AS old ON old.run_key = twins.key
        JOIN points AS new ON new.run_key = runs.key AND new.ordinal = old.ordinal GROUP BY ALL
    """).fetchall()
    rows = [row for row in rows if row[0] not in leaving]
    repeats = {run: size for run, size, same_place in rows if same_place}
    return repeats, len(rows) - len(repeats)


def _supersedes(one: _Version, other: _Version) -> bool:
    if one.figures[: len(other.figures)] != other.figures:
        return False
    if one.unmapped and not other.unmapped and len(one.figures) == len(other.figures):
        return False
    mine, theirs = one.build, other.build  # being the same build is not enough: `one` must know as much of it
    same_commit = not theirs.commit or (mine.commit or "").startswith(theirs.commit)
    numbered_since = theirs.number is None and mine.number is not None and not mine.commit  # by --build
    if theirs.number not in (None, mine.number) or not (same_commit or numbered_since):
        return False
    if other.unmapped and not one.unmapped:
        return True
    return one.policy == other.policy and (mine.label == theirs.label or (theirs.label is None and one.unmapped))


def _versions(connection: Connection, ids: set[str], batch: Batch) -> dict[str, _Version]:
    stage(connection, "candidates", {"id": "VARCHAR"}, [{"id": run} for run in ids])
    # Placement is worked out from the whole log and comes last, so it moves as rows are added.
    incoming = connection.execute(
        """
        SELECT id, build, policy, note, list([value, stddev] ORDER BY ordinal) FILTER (NOT list_contains(?, topic))
        FROM candidates JOIN incoming_runs USING (id) JOIN incoming_measurements ON run = id GROUP BY ALL
        """,
        [[index for index, topic in enumerate(batch.topics) if topic.subject.benchmark == "placement"]],
    ).fetchall()
    stored = connection.execute("""
        SELECT runs.id, reported_builds.record, policy, note,
            list([value, stddev] ORDER BY ordinal) FILTER ((subjects.record->>'$.subject.benchmark') != 'placement')
        FROM candidates JOIN runs USING (id) JOIN reported_builds ON reported_builds.key = runs.reported_build_key
        JOIN measurements ON run_key = runs.key JOIN subjects ON subjects.key = subject_key GROUP BY ALL
    """).fetchall()
    versions = {}
    for is_stored, rows in ((False, incoming), (True, stored)):
        for run, build, policy, note, figures in rows:
            build = msgspec.json.decode(build, type=Build) if is_stored else batch.builds[build]
            versions[run] = _Version(is_stored, build, policy, note == UNMAPPED, figures or [])
    return versions
