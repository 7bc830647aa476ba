"""What each series says by itself: its stored summary if that is current, or else a new one from its runs."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from ...data.model.runs import Build
from ...data.model.snapshot import Snapshot
from .environments import epoch
from .series.findings import Summary
from .series.histories import Context
from .series.summarise import summarise


def summarise_all(snapshot: Snapshot) -> dict[int, Summary]:
    epochs = np.zeros(max(snapshot.environments, default=0) + 1, np.intp)
    epochs[list(snapshot.environments)] = list(map(epoch, snapshot.environments.values()))
    unknown_build = next((key for key, stored in snapshot.builds.items() if stored.build == Build()), None)
    context = Context(snapshot.series, epochs, unknown_build)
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
