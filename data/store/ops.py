"""Op series outnumber the rest some 25 times, so the pages read them apart, and only those that they show."""

from collections.abc import Collection

import msgspec

from ..model.series import Series
from .charts import among
from .database import Store

_decode = msgspec.json.Decoder(Series).decode


def list_with_graphs(store: Store, machines: Collection[str]) -> dict[int, Series]:
    """These machines' series that are no ops, and one op of each graph, which stands for it in a list."""
    keys = """
        SELECT min(key) FROM series WHERE machine IN (SELECT unnest(?::VARCHAR[]))
        GROUP BY machine, device_id, driver, policy, benchmark, model, test, if(op IS NULL, key, 0)
    """
    return _series(store, f"key IN ({keys})", list(machines))


def list_ops(store: Store, **columns: str | None) -> dict[int, Series]:
    """The op series that have exactly these values, such as `model` and `test`."""
    equal = "".join(f" AND {name} IS NOT DISTINCT FROM ?" for name in columns)
    return _series(store, f"op IS NOT NULL{equal}", *columns.values())


def list_by_key(store: Store, keys: Collection[int]) -> dict[int, Series]:
    return _series(store, "key IN (SELECT unnest(?::JSON::INTEGER[]))", str(list(keys))) if keys else {}


def newest_builds(store: Store, series: Collection[int], builds: Collection[int] | None) -> dict[int, int]:
    """For each series, the last of these builds, or of all, that has its figure. Any mainline build beats a variant."""
    with store.session() as connection:
        rows = connection.execute(f"""
            SELECT series_key, arg_max(build_key, (coalesce(position, -1), build_key))
            FROM points JOIN builds ON builds.key = build_key
            WHERE {among(series, builds)} AND value > 0 AND NOT control GROUP BY series_key
        """).fetchall()
    return dict(rows)


def _series(store: Store, condition: str, *parameters: object) -> dict[int, Series]:
    with store.session() as connection:
        rows = connection.execute(f"SELECT key, record FROM series WHERE {condition} ORDER BY key", parameters)
        return {key: _decode(record) for key, record in rows.fetchall()}
