"""Which locally remembered point last measured each series."""

from collections.abc import Sequence

from .store import Store

POINT = "point"  # in a measurement's `extra`: the name under which its collector remembers how to repeat it


def newest_points(store: Store, series: Sequence[str]) -> dict[str, str]:
    """By series id. Controls, and the commits that a bisect visits, count only where there is nothing else."""
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT series.id, arg_max(points.extra->>'{POINT}', (runs.purpose IN ('history', 'confirm'), runs.key))
            FROM points JOIN series ON series.key = series_key JOIN runs ON runs.key = run_key
            WHERE series.id IN (SELECT unnest(?::VARCHAR[])) AND (points.extra->>'{POINT}') IS NOT NULL
            GROUP BY ALL
            """,
            [list(series)],
        ).fetchall()
    return dict(rows)
