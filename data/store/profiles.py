"""Read profiles back: the ops of chosen graphs at chosen builds."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import msgspec

from ..model.profiles import GFLOPS, PER_LAYER, OpTiming, Profile, graph_key
from ..model.runs import Build
from ..model.series import Series
from .charts import key_list
from .database import Store


def load_profiles(
    store: Store, series: Mapping[int, Series], builds: Collection[int], job: str | None = None
) -> dict[int, list[Profile]]:
    """By build, the profiles that these series make up. Pass whole graphs; series that are no ops are passed over.

    With a `job`, only the runs of the jobs whose name starts so count.
    """
    ops = {key: one for key, one in series.items() if one.op}
    if not ops:
        return {}
    with store.session() as connection:
        rows = connection.execute(
            f"""
            SELECT build_key, series_key, list(value ORDER BY run_key), max(run_key),
                median(try_cast(extra->>'{GFLOPS}' AS DOUBLE)), median(try_cast(extra->>'{PER_LAYER}' AS DOUBLE))
            FROM points
            WHERE series_key IN {key_list(ops)} AND build_key IN {key_list(builds)} AND value > 0 AND NOT control
                AND ($1::VARCHAR IS NULL OR run_key IN (SELECT key FROM runs WHERE starts_with(job, $1)))
            GROUP BY build_key, series_key ORDER BY build_key, series_key
            """,
            [job],
        ).fetchall()
        records = dict(connection.execute(f"SELECT key, record FROM builds WHERE key IN {key_list(builds)}").fetchall())
    graphs = defaultdict(list)
    for build, key, values, newest_run, gflops, per_layer in rows:
        graphs[build, graph_key(ops[key])].append((newest_run, OpTiming(ops[key], values, gflops), per_layer))
    profiles = defaultdict(list)
    for (build, _), timings in graphs.items():
        # A driver's update can change what one build fuses. The ops of its newest run are the graph.
        newest = max(run for run, _, _ in timings)
        current = [(timing, per_layer) for run, timing, per_layer in timings if run == newest]
        named = {timing.series.op or "": timing for timing, _ in current}
        profiles[build].append(Profile(msgspec.json.decode(records[build], type=Build), named, current[0][1]))
    return profiles
