"""Made-up llama-bench output, and a short way to read it."""

import csv
import io
import json

from vkwatch.jobs.import_ import Options, Reading, Source

GPU = "Test Card 100 (RADV TEST)"
HEADER = ("model", "size", "params", "backend", "ngl", "test", "t/s")


def banner(*names, driver="radv"):
    names = names or (GPU,)
    lines = [f"ggml_vulkan: {n} = {name} ({driver}) | uma: 0 | fp16: 1 | warp size: 64" for n, name in enumerate(names)]
    return "\n".join([f"ggml_vulkan: Found {len(names)} Vulkan devices:", *lines, ""])


def piped(*rows):
    header, *rest = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rest))


def table(pp=1234.56, tg=45.67, build=None, model=("llama 7B Q4_0", "3.56 GiB", "6.74 B"), ngl=99, **columns):
    header = (*HEADER[:5], *columns, *HEADER[5:])
    start = (*model, "Vulkan", str(ngl), *map(str, columns.values()))
    speeds = [(test, f"{value:.2f} ± 0.50") for test, value in (("pp512", pp), ("tg128", tg)) if value]
    return piped(header, *((*start, *speed) for speed in speeds)) + (trailer(build) if build else "")


def trailer(build):
    return f"\nbuild: abc{build} ({build})\n"


def record(n_prompt=512, n_gen=0, value=1234.56, **fields):
    before = {
        "build_commit": "abc5000",
        "build_number": 5000,
        "cpu_info": "Test CPU 9",
        "gpu_info": GPU,
        "backends": "Vulkan",
        "model_filename": "/models/llama-2-7b.Q4_0.gguf",
        "model_type": "llama 7B Q4_0",
        "model_size": 3825065984,
        "model_n_params": 6738415616,
        "n_batch": 2048,
        "n_ubatch": 512,
        "n_threads": 8,
        "type_k": "f16",
        "type_v": "f16",
        "n_gpu_layers": 99,
        "split_mode": "layer",
        "main_gpu": 0,
        "flash_attn": False,
        "tensor_split": "0.00",
        "use_mmap": True,
    }
    after = {
        "n_prompt": n_prompt,
        "n_gen": n_gen,
        "test_time": "2025-04-01T10:00:00Z",
        "avg_ns": 414722654,
        "avg_ts": value,
        "stddev_ts": 0.5,
        "samples_ts": [value - 0.5, value, value + 0.5],
    }
    late = {name: fields.pop(name) for name in list(fields) if name in after}
    return before | fields | after | late


def records(**fields):
    return [record(**fields), record(0, 128, 45.67, **fields)]


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def flat(row):
    return {name: int(cell) if isinstance(cell, bool) else cell for name, cell in row.items() if name != "samples_ts"}


def as_csv(rows):
    text = io.StringIO()
    text.write(",".join(flat(rows[0])) + "\n")
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(flat(row).values() for row in rows)
    return text.getvalue()


def as_sql(rows, name="llama_bench"):
    columns = ", ".join(flat(rows[0]))
    values = (", ".join(f"'{cell}'" for cell in flat(row).values()) for row in rows)
    inserts = "".join(f"INSERT INTO {name} ({columns}) VALUES ({cells});\n" for cells in values)
    return f"CREATE TABLE IF NOT EXISTS {name} ({columns});\n\n{inserts}"


def reading(*texts, name="results.txt", **options):
    sources = [Source(text.encode() if isinstance(text, str) else text, name) for text in texts]
    return Reading(sources, Options(**options))


def read(text, **options):
    """The runs of a text in which nothing is skipped."""
    whole = reading(text, **options)
    runs = list(whole)
    assert whole.files[0].skipped == []
    return runs


def figures(runs):
    return [(m.subject.test, m.value, m.stddev) for run in runs for m in run.measurements]


def builds(text, **options):
    return [run.build.name for run in read(text, **options)]


CLEAN = banner() + table(build=5000)
BOTH = [("pp512", 1234.56, 0.5), ("tg128", 45.67, 0.5)]  # the figures of `table()` and of `records()`
