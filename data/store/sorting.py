"""Keep each series' measurements close together on disk.

They arrive run by run, so one series' history is spread over every block of the file, and reading it reads them all.
Once a stretch of them has gathered, it is written again in the order of its subjects, and DuckDB can skip most of it.
Each stretch still holds a range of runs and builds, so a query for those skips the other stretches.
"""

from .database import Store

STRETCH = 1_500_000  # measurements; sorting them holds the store for under a second


def needs_sorting(store: Store) -> bool:
    return _next_stretch(store) is not None


def sort_measurements(store: Store) -> None:
    """Sort every whole stretch that is waiting. The store is free between them."""
    while runs := _next_stretch(store):
        in_stretch = f"run_key BETWEEN {runs.start} AND {runs[-1]}"
        with store.transaction() as connection:
            # Most pages read no ops, and the list of failures reads only the measurements that have no value.
            connection.execute(f"""
                CREATE OR REPLACE TEMP TABLE stretch AS
                SELECT measurements.* FROM measurements
                LEFT JOIN subjects ON subjects.key = subject_key LEFT JOIN series ON series.key = series_key
                WHERE {in_stretch} ORDER BY value IS NOT NULL, op IS NOT NULL, subject_key, run_key, ordinal;

                DELETE FROM measurements WHERE {in_stretch};
                INSERT INTO measurements FROM stretch;
                UPDATE sorted_runs SET last_key = {runs[-1]};
                DROP TABLE stretch
            """)


def _next_stretch(store: Store) -> range | None:
    """The keys of its runs."""
    if store.is_read_only():
        return None
    with store.session() as connection:
        [(first,)] = connection.execute("SELECT last_key + 1 FROM sorted_runs").fetchall()
        end = f"SELECT run_key FROM measurements WHERE run_key >= {first} LIMIT 1 OFFSET {STRETCH}"
        return next((range(first, last + 1) for (last,) in connection.execute(end).fetchall()), None)
