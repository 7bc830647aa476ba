"""Remove runs, and everything that only they reported."""

from .database import Connection, Store
from .derive import touch, update_builds, update_series
from .receipts import withdraw_receipts
from .selection import Selection


def count_runs(store: Store, selection: Selection) -> tuple[int, int]:
    """How many `forget_runs` would remove, and how many more it would keep for another sender."""
    with store.session() as connection:
        _select(connection, selection)
        counts = connection.execute("SELECT count(*) FILTER (NOT kept), count(*) FILTER (kept) FROM selected")
        return counts.fetchall()[0]


def forget_runs(store: Store, selection: Selection) -> int:
    """Remove each run that has a selected measurement, whole, and count them.

    Selected by its uploader, a run that another has also sent stays, as that other's.
    """
    with store.transaction() as connection:
        _select(connection, selection)
        if selection.uploader is not None:
            withdraw_receipts(connection, selection.uploader)
        connection.execute("""
            CREATE OR REPLACE TEMP TABLE forgotten AS SELECT key AS run_key FROM selected WHERE NOT kept;
            DELETE FROM later_receipts WHERE run IN (SELECT id FROM selected WHERE NOT kept)
        """)
        touch(connection, "SELECT subject_key FROM measurements SEMI JOIN forgotten USING (run_key)")
        # Other copies of the same printout count again.
        touch(
            connection,
            "SELECT subject_key FROM measurements JOIN runs ON key = run_key "
            "WHERE printout IN (SELECT printout FROM runs WHERE key IN (FROM forgotten))",
        )
        # A verdict goes with the runs that it rests on, and with the runner that sent it.
        connection.execute(
            """
            DELETE FROM bisections WHERE (record->>'uploader') = ?
                OR id IN (SELECT split_part(job, '/', 1) FROM runs WHERE key IN (FROM forgotten))
            """,
            [selection.uploader],
        )
        machines = connection.execute("SELECT DISTINCT machine FROM runs WHERE key IN (FROM forgotten)").fetchall()
        [(count,)] = connection.execute("""
            DELETE FROM measurements WHERE run_key IN (FROM forgotten);
            DELETE FROM runs WHERE key IN (FROM forgotten)
        """).fetchall()
        connection.execute("""
            DELETE FROM subjects WHERE key NOT IN (SELECT subject_key FROM measurements);
            UPDATE sorted_runs SET last_key = least(last_key, (SELECT coalesce(max(key), 0) FROM runs));
            DELETE FROM environments WHERE key NOT IN (SELECT environment_key FROM runs);
            DELETE FROM reported_builds WHERE key NOT IN (SELECT reported_build_key FROM runs)
        """)
        # A bad runner may have given a build a false number, or split a series.
        update_builds(connection)
        update_series(connection, [machine for (machine,) in machines])
        return count


def _select(connection: Connection, selection: Selection) -> None:
    condition, parameters = selection.on_points()
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE selected AS
        SELECT key, id, ? AND id IN (SELECT run FROM later_receipts) AS kept
        FROM runs WHERE key IN (SELECT run_key FROM points WHERE {condition})
        """,
        [selection.uploader is not None, *parameters],
    )
