"""What each series says by itself: its stored summary if that is current, or else a new one from its runs."""

from concurrent.futures import ThreadPoolExecutor

import msgspec

from ...data.model.runs import Build
from ...data.model.snapshot import Snapshot
from .environments import epoch
from .series.findings import Summary
from .series.histories import Context
from .series.summarise import summarise


def summarise_all(snapshot: Snapshot) -> dict[int, Summary]:
    context = Context(
        snapshot.series,
        {key: epoch(environment) for key, environment in snapshot.environments.items()},
        next((key for key, stored in snapshot.builds.items() if stored.build == Build()), None),
    )
    decode = msgspec.json.Decoder(Summary).decode
    summaries = {key: decode(record) for key, record in snapshot.summaries.items()}
    # The worker summarises one batch while this thread waits for the next.
    with ThreadPoolExecutor(1) as worker:
        working = worker.submit(dict[int, Summary])
        for batch in snapshot.batches:
            summaries |= working.result()
            working = worker.submit(summarise, batch, context)
        summaries |= working.result()
    return {key: summaries[key] for key in snapshot.series}
