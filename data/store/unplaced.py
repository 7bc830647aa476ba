"""Results that are in no history: those of variants, and of builds with neither number nor date."""

from .database import Store


def count_unordered(store: Store) -> int:
    """How many commits have results, and nothing to say where they stand on the mainline."""
    with store.session() as connection:
        return connection.execute(
            'SELECT count(*) FROM builds WHERE position IS NULL AND label IS NULL AND "commit" IS NOT NULL'
            " AND key IN (SELECT build_key FROM points)"
        ).fetchall()[0][0]


def widest_variant_gap(store: Store) -> tuple[str, str, str, float] | None:
    """Among one build and its variants: the test, the better build, the worse, and how many times they differ."""
    with store.session() as connection:
        if not connection.execute("SELECT count(label) FROM builds").fetchall()[0][0]:
            return None
        row = connection.execute("""
            WITH near AS (
                SELECT key, coalesce(label, name) AS name, coalesce(number::VARCHAR, "commit", '') AS base FROM builds
                QUALIFY count(label) OVER (PARTITION BY base) > 0
            ), gaps AS (
                SELECT series_key, arg_max(name, value) AS highest, arg_min(name, value) AS lowest,
                    max(value) / min(value) AS times
                FROM build_values JOIN near ON near.key = build_key WHERE value > 0
                GROUP BY series_key, base HAVING count(*) > 1
            )
            SELECT test, coalesce(record->>'better', 'higher') AS direction, highest, lowest, times
            FROM gaps JOIN series ON series.key = series_key
            WHERE direction != 'neither' AND test IS NOT NULL ORDER BY times DESC, id LIMIT 1
        """).fetchone()
    if row is None:
        return None
    test, direction, high, low, times = row
    return (test, high, low, times) if direction == "higher" else (test, low, high, times)
