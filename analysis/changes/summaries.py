"""What each series says by itself: its stored summary if that is current, or else a new one from its runs."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import msgspec

from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.model.snapshot import Batch, Snapshot
from .environments import epoch
from .series.families import families, lenders, summarise
from .series.levels import Setting, epoch_table
from .series.signals import Summary


def find_families(series: Mapping[int, Series]) -> list[tuple[list[int], list[int]]]:
    """The series that are analysed together, each set with the others that its unnamed failures could belong to."""
    matches = lenders(series)
    return [(keys, sorted({match for key in keys for match in matches.get(key, ())})) for keys in families(series)]


def summarise_all(snapshot: Snapshot) -> dict[int, Summary]:
    setting = Setting(
        epoch_table({key: epoch(environment) for key, environment in snapshot.environments.items()}),
        next((key for key, stored in snapshot.builds.items() if stored.build == Build()), None),
    )
    decode = msgspec.json.Decoder(Summary).decode
    summaries = {key: decode(record) for key, record in snapshot.summaries.items()}
    # The worker summarises one batch while this thread waits for the next.
    with ThreadPoolExecutor(1) as worker:
        working = worker.submit(dict[int, Summary])
        for batch in snapshot.batches:
            summaries |= working.result()
            working = worker.submit(_summarise_batch, batch, snapshot.series, setting)
        summaries |= working.result()
    return {key: summaries[key] for key in snapshot.series}


def _summarise_batch(batch: Batch, series: Mapping[int, Series], setting: Setting) -> dict[int, Summary]:
    summaries = {}
    for keys in batch.families:
        points = {key: batch.points(key) for key in keys}
        summaries |= summarise({key: series[key] for key in keys}, points, setting, batch.passes.get(keys[0]))
    return summaries
