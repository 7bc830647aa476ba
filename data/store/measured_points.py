"""Which locally remembered point last measured each series."""

from collections.abc import Sequence

from .database import Store

POINT = "point"  # in a measurement's `extra`: the name under which its collector remembers how to repeat it


def newest_points(store: Store, series: Sequence[str], build_name: str | None = None) -> dict[str, str]:
    """By series id. Controls, and the commits that a bisect visits, count only where there is nothing else."""
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT series.id, arg_max(points.extra->>'{POINT}', (runs.purpose IN ('history', 'confirm'), runs.key))
            FROM points JOIN series ON series.key = series_key JOIN runs ON runs.key = run_key
            WHERE series.id IN (SELECT unnest($1::VARCHAR[])) AND (points.extra->>'{POINT}') IS NOT NULL
                AND ($2::VARCHAR IS NULL OR build_key IN (SELECT key FROM builds WHERE name = $2))
            GROUP BY ALL
            """,
            [list(series), build_name],
        ).fetchall()
    return dict(rows)
