"""What a machine's nights have covered."""

import msgspec

from ..model.runs import Build
from .database import Store


def covered_builds(store: Store, machine: str) -> list[Build]:
    """The mainline builds that a machine has tried for its history. A bisect's visit, for one test, is not that."""
    with store.session() as connection:
        rows = connection.execute(
            """
            SELECT record FROM builds WHERE position IS NOT NULL AND key IN (
                SELECT build_key FROM runs JOIN reported_builds ON reported_builds.key = reported_build_key
                WHERE machine = ? AND purpose = 'history'
            )
            ORDER BY position
            """,
            [machine],
        ).fetchall()
    return [msgspec.json.decode(record, type=Build) for (record,) in rows]
