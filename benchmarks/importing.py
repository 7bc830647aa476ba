"""How fast `vkwatch import` is, as ratios taken in one run.

    python benchmarks/importing.py [--rows 1000000] [--gpus 50] [--models 1] [--logs FOLDER]

A JSONL file is timed against DuckDB's own `read_json` into a table, a folder of logs against one of its logs, and
the same logs under the perf logger against that folder.
The rows are made up, and so are the logs unless --logs names a folder of real ones.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

VKWATCH = str(Path(sys.executable).with_name("vkwatch"))
READ_JSON = (
    "import duckdb, sys; duckdb.connect(sys.argv[2]).execute('CREATE TABLE t AS FROM read_json(?)', [sys.argv[1]])"
)
OPS, HEADING = 25, "----------------\nVulkan Timings:\n"
TESTS = ((512, 0), (0, 128))
LOG = """\
ggml_vulkan: Found 1 Vulkan devices:
ggml_vulkan: 0 = Example GPU 100 (radv) | uma: 0 | fp16: 1 | warp size: 64 | matrix cores: none
| model | size | params | backend | ngl | fa | test | t/s |
| ----- | ---: | -----: | ------- | --: | -: | ---: | --: |
| llama {model}B Q4_0 | {model}.50 GiB | {model}.10 B | Vulkan | 99 | 1 | pp512 | {prompt:.2f} ± 1.00 |
| llama {model}B Q4_0 | {model}.50 GiB | {model}.10 B | Vulkan | 99 | 1 | tg128 | {generation:.2f} ± 0.10 |

build: {build:07x} ({build})
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def cost(command: list[str | Path], scratch: Path, repeats: int) -> Cost:
    """The fastest of several runs, each into a new store, whose path ends the command."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            start = time.perf_counter()
            process = subprocess.Popen([*command, Path(folder, "store.duckdb")], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{command} failed")
            costs.append(Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6))
    return min(costs)


def write_rows(path: Path, rows: int, gpus: int, models: int) -> None:
    """A history. Each process runs two tests on every model, so the fewer the models, the more the runs."""
    generator, start = random.Random(1), datetime(2025, 1, 1, tzinfo=UTC)
    with path.open("w") as file:
        for index in range(rows):
            rest, test = divmod(index, len(TESTS))
            rest, model = divmod(rest, models)
            build, gpu = divmod(rest, gpus)
            n_prompt, n_gen = TESTS[test]
            samples = [round(generator.gauss(100, 1), 3) for _ in range(5)]
            times = [round((n_prompt + n_gen) / sample * 1e9) for sample in samples]
            row = {
                "build_commit": f"{(build + 1) * 2654435761 % 2**32:08x}",
                "build_number": 4000 + build,
                "cpu_info": "Example CPU 1",
                "gpu_info": f"Example GPU {100 + gpu}",
                "backends": "Vulkan",
                "model_filename": f"models/model-{model}.gguf",
                "model_type": f"llama {model + 1}B Q4_0",
                "model_size": (model + 2) * 6 * 10**8,
                "model_n_params": (model + 1) * 10**9,
                "n_batch": 2048,
                "n_ubatch": 512,
                "n_threads": 8,
                "cpu_mask": "0x0",
                "cpu_strict": False,
                "poll": 50,
                "type_k": "f16",
                "type_v": "f16",
                "n_gpu_layers": 99,
                "n_cpu_moe": 0,
                "split_mode": "layer",
                "main_gpu": 0,
                "no_kv_offload": False,
                "flash_attn": False,
                "devices": "auto",
                "tensor_split": "0.00",
                "tensor_buft_overrides": "none",
                "use_mmap": True,
                "use_direct_io": False,
                "embeddings": False,
                "no_op_offload": 0,
                "no_host": False,
                "fit_target": 0,
                "fit_min_ctx": 0,
                "n_prompt": n_prompt,
                "n_gen": n_gen,
                "n_depth": 0,
                "test_time": f"{start + timedelta(seconds=20 * index):%Y-%m-%dT%H:%M:%SZ}",
                "avg_ns": sum(times) // 5,
                "stddev_ns": max(times) - min(times),
                "avg_ts": round(sum(samples) / 5, 6),
                "stddev_ts": round(generator.random(), 6),
                "samples_ns": times,
                "samples_ts": samples,
            }
            file.write(json.dumps(row) + "\n")


def write_logs(folder: Path, count: int) -> None:
    generator = random.Random(2)
    folder.mkdir()
    for index in range(count):
        build, model = divmod(index, 40)
        speeds = {"prompt": generator.gauss(900, 9), "generation": generator.gauss(50, 1)}
        (folder / f"{index}.log").write_text(
            LOG.format(model=model + 1, build=6000 + build, **speeds), encoding="utf-8"
        )


def write_profiles(folder: Path, count: int) -> None:
    """The logs of `write_logs` under the perf logger: 25 ops for each row, and a warm-up and two timed graphs."""
    generator = random.Random(3)

    def graphs(width: int) -> str:
        times = ((op, generator.gauss(50, 1)) for _ in range(3) for op in range(OPS))
        lines = (
            f"{'' if op else HEADING}MUL_MAT q4_0 m={64 * (op + 1)} n={width} k=64: 1 x {t:.3f} us\n" for op, t in times
        )
        return "".join(lines)

    write_logs(folder, count)
    for path in folder.iterdir():
        lines = path.read_text(encoding="utf-8").replace("tg128", "tg1").splitlines(keepends=True)
        path.write_text("".join([*lines[:4], graphs(512), lines[4], graphs(1), *lines[5:]]), encoding="utf-8")


def show(name: str, ours: Cost, reference: Cost, against: str) -> None:
    print(
        f"{name}: {ours.seconds:.2f} s and {ours.gigabytes:.2f} GB, {ours.seconds / reference.seconds:.1f} times "
        f"{against} ({reference.seconds:.2f} s); in CPU time, {ours.cpu_seconds / reference.cpu_seconds:.1f} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--gpus", type=int, default=50)
    parser.add_argument("--models", type=int, default=1)
    parser.add_argument("--logs", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        logs = arguments.logs or scratch / "logs"
        if not arguments.logs:
            write_logs(logs, 736)
        files = sorted(path for path in logs.rglob("*") if path.is_file())
        one, whole = (cost([VKWATCH, "import", p, "--db"], scratch, 3 * arguments.repeats) for p in (files[0], logs))
        show(f"{len(files)} logs", whole, one, "one log")
        if not arguments.logs:
            write_profiles(profiles := scratch / "profiles", len(files))
            ours = cost([VKWATCH, "import", profiles, "--db"], scratch, arguments.repeats)
            show(f"{len(files)} profiles, with {OPS} times the rows", ours, whole, "the logs of speeds")
        if arguments.rows:
            write_rows(rows := scratch / "rows.jsonl", arguments.rows, arguments.gpus, arguments.models)
            plain = cost([sys.executable, "-c", READ_JSON, rows], scratch, arguments.repeats)
            ours = cost([VKWATCH, "import", rows, "--db"], scratch, arguments.repeats)
            show(f"{arguments.rows:,} JSONL rows", ours, plain, "read_json")


if __name__ == "__main__":
    main()
