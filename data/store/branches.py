"""The evidence that data/model/branches.py weighs."""

from collections.abc import Sequence
from datetime import UTC

from ..model.branches import Sightings
from .database import Connection


def load_sightings(connection: Connection, reports: Sequence[int]) -> dict[int, Sightings]:
    rows = connection.execute(
        """
        SELECT reported_build_key, list(DISTINCT machine), max(company), min(started_at)
        FROM runs JOIN (SELECT stored_at, count(DISTINCT reported_build_key) AS company FROM runs GROUP BY ALL)
            USING (stored_at)
        WHERE reported_build_key IN (SELECT unnest(?::JSON::INTEGER[])) GROUP BY ALL
        """,
        [str(list(reports))],
    ).fetchall()
    return {
        key: Sightings(set(names), company, first and first.replace(tzinfo=UTC)) for key, names, company, first in rows
    }
