"""Remove runs, and everything that only they reported."""

from .database import Store
from .derive import touch, update_builds, update_series
from .selection import Selection


def count_runs(store: Store, selection: Selection) -> int:
    condition, parameters = selection.on_points()
    with store.session() as connection:
        query = f"SELECT count(DISTINCT run_key) FROM points WHERE {condition}"
        return connection.execute(query, parameters).fetchall()[0][0]


def forget_runs(store: Store, selection: Selection) -> int:
    """Remove each run that has a selected measurement, whole, and count them."""
    condition, parameters = selection.on_points()
    with store.transaction() as connection:
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE forgotten AS SELECT DISTINCT run_key FROM points WHERE {condition}",
            parameters,
        )
        touch(connection, "SELECT subject_key FROM measurements SEMI JOIN forgotten USING (run_key)")
        # A verdict goes with the runs that it rests on, and with the runner that sent it.
        connection.execute(
            """
            DELETE FROM bisections WHERE (record->>'uploader') = ?
                OR id IN (SELECT split_part(job, '/', 1) FROM runs WHERE key IN (FROM forgotten))
            """,
            [selection.uploader],
        )
        [(count,)] = connection.execute("""
            DELETE FROM measurements WHERE run_key IN (FROM forgotten);
            DELETE FROM runs WHERE key IN (FROM forgotten)
        """).fetchall()
        connection.execute("""
            DELETE FROM subjects WHERE key NOT IN (SELECT subject_key FROM measurements);
            DELETE FROM environments WHERE key NOT IN (SELECT environment_key FROM runs);
            DELETE FROM reported_builds WHERE key NOT IN (SELECT reported_build_key FROM runs)
        """)
        # A bad runner may have given a build a false number, or split a series.
        update_builds(connection)
        update_series(connection)
        return count
