"""What each machine has run, in which environments, and what failed."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..model.record import digest
from .charts import PROVENANCE_SQL, Provenance, among, key_list
from .database import Store, naive_utc

STALE_AFTER = timedelta(hours=60)  # two nights missed
_RECENT_RUNS = 2_000


class Period(NamedTuple):
    """The runs of one machine in one environment."""

    environment: int
    runs: int
    first_run: datetime | None
    last_run: datetime | None
    first_build: int
    last_build: int


class Activity(NamedTuple):
    periods: list[Period]  # oldest first
    builds: list[int]  # those of the mainline, oldest first
    others: list[int]  # variants and unknown builds
    provenance: Provenance

    @property
    def runs(self) -> int:
        return sum(period.runs for period in self.periods)

    @property
    def last_run(self) -> datetime | None:
        return max((period.last_run for period in self.periods if period.last_run), default=None)

    @property
    def is_stale(self) -> bool:
        """Figures with no date, such as a pasted table, are not from a machine that was expected to report."""
        return self.last_run is not None and datetime.now(UTC) - self.last_run > STALE_AFTER


class Fault(NamedTuple):
    """One fault: all the failed runs that share a signature."""

    signature: str
    kind: str
    runs: int
    last_run: datetime | None
    builds: list[int]  # the mainline oldest first, then the rest
    failed: dict[int, int]  # series -> runs
    newest_runs: dict[str, str]  # machine -> the id of its last such run; the latest first
    provenance: Provenance

    @property
    def id(self) -> str:
        return digest(self.signature)[:10]


def store_version(store: Store) -> dict[str, tuple[int, int]]:
    """For each machine, a value that differs whenever its runs or series do, or its builds move in history."""
    with store.session() as connection:
        rows = connection.execute("SELECT machine, (sum(revision), count(*)) FROM series GROUP BY machine")
        return dict(rows.fetchall())


_PLACED_RUNS = """
    SELECT runs.*, build_key, coalesce(position, 1000000000 + build_key) AS place, position,
        coalesce((SELECT (record->'machine')::MAP(VARCHAR, VARCHAR) FROM aliases)[machine], machine) AS machine_name
    FROM runs JOIN reported_builds ON reported_builds.key = reported_build_key JOIN builds ON builds.key = build_key
"""


def machine_activity(store: Store, machines: Collection[str]) -> dict[str, Activity]:
    """By machine, under its alias if it has one, as in its series."""
    with store.session() as connection:
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE placed_runs AS SELECT * EXCLUDE (id, command, variables, log) "
            f"FROM ({_PLACED_RUNS}) WHERE machine_name IN (SELECT unnest(?::VARCHAR[]))",
            [list(machines)],
        )
        period_rows = connection.execute("""
            SELECT machine_name, environment_key, count(*), min(started_at), max(started_at),
                arg_min(build_key, place), coalesce(arg_max(build_key, position), arg_max(build_key, place))
            FROM placed_runs GROUP BY ALL ORDER BY max(started_at) NULLS FIRST, max(place), environment_key
        """).fetchall()
        machine_rows = connection.execute(f"""
            SELECT machine_name,
                list(DISTINCT position) FILTER (position IS NOT NULL AND purpose != 'control'),
                list(DISTINCT build_key) FILTER (position IS NULL), {PROVENANCE_SQL}
            FROM placed_runs GROUP BY ALL ORDER BY 1
        """).fetchall()
        build_at = dict(connection.execute("SELECT position, key FROM builds").fetchall())
    periods = defaultdict(list)
    for machine, environment, count, first, last, *builds in period_rows:
        periods[machine].append(Period(environment, count, _utc(first), _utc(last), *builds))
    found = {}
    for machine, positions, others, *provenance in machine_rows:
        mainline = [build_at[position] for position in sorted(positions or ())]
        found[machine] = Activity(periods[machine], mainline, sorted(others or ()), Provenance(*provenance))
    return found


def count_measurements(store: Store) -> int:
    with store.session() as connection:
        return connection.execute("SELECT count(*) FROM measurements").fetchall()[0][0]


def count_arrivals(store: Store, since: datetime) -> tuple[int, int]:
    """How many runs have been stored since, and from how many machines."""
    with store.session() as connection:
        arrived = "SELECT count(*), count(DISTINCT machine) FROM runs WHERE stored_at > ?"
        return connection.execute(arrived, [naive_utc(since)]).fetchall()[0]


def recent_use(store: Store) -> dict[int, int]:
    """How many measurements each series has in the newest runs, ops aside."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, count(value) FROM measurements JOIN subjects ON key = subject_key
            WHERE run_key > (SELECT max(key) - {_RECENT_RUNS} FROM runs)
                AND series_key IN (SELECT key FROM series WHERE op IS NULL) GROUP BY ALL
        """)
        return dict(rows.fetchall())


def list_faults(store: Store, series: Collection[int] | None = None) -> list[Fault]:
    """The most recently stored first. With `series`, only the runs in which one of those failed count."""
    with store.session() as connection:
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE failed AS
            SELECT * EXCLUDE (log) FROM ({_PLACED_RUNS}) JOIN (
                SELECT run_key AS key, list(DISTINCT series_key) AS series FROM points
                WHERE value IS NULL AND {"true" if series is None else f"series_key IN {key_list(series)}"} GROUP BY ALL
            ) USING (key) WHERE failure IS NOT NULL
        """)
        faults = connection.execute(f"""
            SELECT signature, arg_max(failure, key), count(*), max(started_at), list(build_key ORDER BY place),
                {PROVENANCE_SQL}
            FROM failed GROUP BY signature ORDER BY max(key) DESC
        """).fetchall()
        failed, newest = defaultdict(dict), defaultdict(dict)
        for signature, key, runs in connection.execute(
            "SELECT *, count(*) FROM (SELECT signature, unnest(series) FROM failed) GROUP BY 1, 2 ORDER BY 1, 2"
        ).fetchall():
            failed[signature][key] = runs
        for signature, machine, run in connection.execute(
            "SELECT signature, machine_name, arg_max(id, key) FROM failed GROUP BY ALL ORDER BY max(key) DESC"
        ).fetchall():
            newest[signature][machine] = run
    return [
        Fault(name, kind, runs, _utc(last), [*dict.fromkeys(builds)], failed[name], newest[name], Provenance(*rest))
        for name, kind, runs, last, builds, *rest in faults
    ]


class Outcomes(NamedTuple):
    """The keys of one series' runs."""

    passed: list[int]
    failed: list[int]


def load_outcomes(
    store: Store, signature: str, series: Collection[int], builds: Collection[int]
) -> dict[int, Outcomes]:
    """For each series, which runs at these builds passed, and which failed with this signature."""
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT series_key, list(run_key) FILTER (value IS NOT NULL),
                list(run_key) FILTER (value IS NULL AND run_key IN (SELECT key FROM runs WHERE signature = ?))
            FROM points WHERE {among(series, builds)} GROUP BY series_key ORDER BY series_key
            """,
            [signature],
        ).fetchall()
    return {key: Outcomes(passed or [], failed or []) for key, passed, failed in rows if passed or failed}


def _utc(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=UTC)
