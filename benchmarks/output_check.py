"""How far do healthy builds stay below the output check's limit, and how far above it is a planted shader fault?

    python benchmarks/output_check.py BIN [BIN ...] [--model slice:tiny ...] [--seconds 100]

Each folder holds llama-bench and llama-perplexity. Every build is checked on the default suite, as `compare` checks it.
The last is also checked with two faults (see planted_shader.py), and then with other settings and switches for as long
as --seconds allows. It exits with 1 after a false alarm, a missed fault or a check that could not run.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from planted_shader import plant

from vkwatch.cli.options.workload import Measuring
from vkwatch.data.store.database import Store
from vkwatch.jobs.measure.collect import plan
from vkwatch.jobs.measure.measurer import Measurer

FAULTS = {"experts skipped in generation": "mul_mat_vec_id_q4_k.*", "Q4_K skipped in prompts": "matmul_q4_k.*"}
NOISIEST = ["slice:llama-8b", "slice:gpt-oss-20b"]  # the longest sums, and the experts that weigh most
# The likeliest to change the rounding come first.
OTHERS = [
    "-fa 0",
    "FORCE_MMVQ",
    "-ctk q4_0 -ctv q4_0",
    "DISABLE_COOPMAT2",
    "DISABLE_FUSION",
    "-ub 16",
    "DISABLE_MMVQ",
    "DISABLE_F16",
    "-ctk q8_0 -ctv q8_0",
    "-ngl 2",
    "PREFER_HOST_MEMORY",
]


def check(title: str, store: Store, is_healthy: bool, **options: object) -> bool:
    """Prints a line for each model, and says whether every verdict was right."""
    measuring = Measuring(bench="llama-bench", test=["pp32", "tg8"], repetitions=2, check_output=True, **options)
    measurer, source, all_right = Measurer(store), measuring.source(), True
    for point in plan(measurer, source, source.select([]), measuring.workloads(), measuring.policies()):
        measurer.checks.readings.clear()
        started = time.monotonic()
        run = measurer.measure(point, warm_up=False, keep=False)
        seconds = time.monotonic() - started - run.seconds
        readings = [reading for found in measurer.checks.readings.values() for reading in found]
        errors = "  ".join(f"{r.path} {r.difference.usual:.4f} {r.difference.high:.4f}" for r in readings)
        limit = max((reading.difference.usual_limit for reading in readings), default=0)
        speeds = [m.value or m.extra.get("measured") for m in run.measurements if m.subject.unit == "t/s"]
        verdict = run.failure.signature if run.failure else "right" if readings else run.note
        is_wrong = bool(run.failure and run.failure.kind == "wrong_output")
        all_right &= bool(readings) and is_wrong != is_healthy
        print(
            f"{title:32} {Path(point.workload.model).name:20} {errors}  limit {limit:.4f}  {seconds:4.1f} s  "
            f"t/s {' '.join(f'{speed or 0:.4g}' for speed in speeds)}  {verdict}",
            flush=True,
        )
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("builds", nargs="+", type=lambda text: Path(text).absolute())
    parser.add_argument("--model", action="append", help="in place of the default suite")
    parser.add_argument("--experts", default="slice:qwen3-30b-a3b", help="the model for the faults: Q4_K, with experts")
    parser.add_argument("--seconds", type=float, default=100)
    arguments = parser.parse_args()
    deadline, last = time.monotonic() + arguments.seconds, arguments.builds[-1]
    print("The errors that 3 tokens in 4 and 1 in 10 exceed, the limit for the first, and the time of the check")
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store.duckdb"))
        results = [
            check(build.parent.name, store, True, bin=build, model=arguments.model) for build in arguments.builds
        ]
        for number, (title, shaders) in enumerate(FAULTS.items()):
            planted = plant(last, Path(folder, str(number)), shaders)
            results.append(check(title, store, False, bin=planted, model=[arguments.experts]))
        for title in OTHERS:
            options = {"arguments": title.split()} if title.startswith("-") else {"policy": [f"GGML_VK_{title}=1"]}
            if time.monotonic() < deadline:
                results.append(check(title, store, True, bin=last, model=arguments.model or NOISIEST, **options))
            else:
                print(f"{title:32} no time was left")
    print("Every verdict was right." if all(results) else "Some verdicts were NOT right.")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
