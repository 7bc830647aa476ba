"""Set the effect that transfers project for a policy against the effect that llama-bench measured.

    vkwatch run --db STORE --bin BIN --bench ggml-transfer --policy default,device-local
    vkwatch run --db STORE --bin BIN --model slice:llama-8b --policy default,device-local
    python benchmarks/transfer_projection.py STORE

The two should agree where a policy leaves the weights in the same heap, as device-local does with a resizable BAR.
"""

import argparse
from pathlib import Path

from vkwatch.analysis.compare.sides import parse_side
from vkwatch.analysis.memory.copies import project_copies
from vkwatch.data.store.database import Store
from vkwatch.data.store.queries import list_series
from vkwatch.data.text import format_change
from vkwatch.jobs.compare.stored import compare_stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store", type=Path)
    path = parser.parse_args().store
    if not path.is_file():
        parser.error(f"there is no store at {path}")
    store = Store(path)
    policies = {series.policy for series in list_series(store).values() if series.benchmark == "ggml-transfer"}
    print("| Policy | Device | Model | Test | t/s by default | Saved, µs a graph | Projected | Measured | Points off |")
    print("|---|---|---|---|--:|--:|--:|--:|--:|")
    for policy in sorted(policies - {"default"}):
        comparison = compare_stored(store, parse_side("policy=default"), parse_side(f"policy={policy}"))
        for device in project_copies((row.a, row.b) for row in comparison.rows):
            for one in device:
                if one.measured:
                    [(speed, ratio)] = one.speeds
                    about = policy, one.series.device_name, one.series.model, one.test
                    changes = (
                        format_change(ratio),
                        format_change(one.measured),
                        f"{100 * abs(ratio - one.measured):.1f}",
                    )
                    cells = *about, f"{speed:.0f}", f"{one.saved_us:.0f}", *changes
                    print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
