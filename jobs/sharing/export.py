"""Write a part of the store to a file: a bundle, a table, or rows for llama.cpp's compare-llama-bench.py."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from ...data.bundle import SUFFIX, write_bundle
from ...data.errors import VkwatchError
from ...data.files import replacing
from ...data.model.runs import Build, Measurement, Model, Run
from ...data.model.series import USUAL_SETTINGS
from ...data.model.test_names import parse_test
from ...data.store.database import Store
from ...data.store.queries import load_runs
from ...data.store.results import write_results
from ...data.store.selection import Selection, selected_builds
from ...data.text import counted

FORMATS = {"bundle": "run", "csv": "row", "parquet": "row", "jsonl": "llama-bench row"}  # and what each holds

# compare-llama-bench.py pairs rows on every setting of its era, and needs each to have a value.
_ALL_SETTINGS = USUAL_SETTINGS | {"n_gpu_layers": "99", "n_threads": "0", "load_mode": "auto"}


def export(store: Store, selection: Selection, path: Path, form: str | None = None) -> str:
    """Write the file, whole or not at all, and say how much it holds."""
    form = form or ("bundle" if path.suffix == SUFFIX else path.suffix.lower().removeprefix("."))
    if form not in FORMATS:
        raise VkwatchError(f"End the name in {SUFFIX}, .csv, .parquet or .jsonl, or give --format {'|'.join(FORMATS)}.")
    if path.resolve() == store.path:
        raise VkwatchError("That is the store itself. Choose another name.")
    with replacing(path) as draft:
        if not (count := _write(store, selection, draft, form)):
            raise VkwatchError(f"There are no {FORMATS[form]}s to export. Nothing was written.")
    return counted(count, FORMATS[form])


def _write(store: Store, selection: Selection, path: Path, form: str) -> int:
    if form == "csv" or form == "parquet":
        return write_results(store, selection, path, form)
    with path.open("wb") as file:
        if form == "bundle":
            return write_bundle(load_runs(store, selection), file)
        builds = selected_builds(store, selection)
        names = _build_names(builds.values())
        runs = (run for run in load_runs(store, selection) if run.build in builds)  # others have only just arrived
        rows = (_llama_bench_row(run, m, names[builds[run.build]]) for run in runs for m in run.measurements)
        count = 0
        for row in filter(None, rows):
            file.write(msgspec.json.encode(row) + b"\n")
            count += 1
        return count


def _build_names(builds: Iterable[Build]) -> dict[Build, str]:
    """compare-llama-bench.py cuts every name to the length of the shortest, so pad that until they all differ."""
    names, seen = {}, Counter[str]()
    for build in dict.fromkeys(builds):
        # The script puts a name into its SQL as it is.
        name = re.sub(r"[^\w.-]", "_", build.label or build.commit or build.name).rstrip("_")
        seen[name] += 1
        names[build] = name if seen[name] == 1 else f"{name}~{seen[name]}"
    width = max(1, min(map(len, names.values()), default=0))
    while len({name.ljust(width, "_")[:width] for name in names.values()}) < len(names):
        width += 1
    return {build: name.ljust(width, "_") for build, name in names.items()}


def _llama_bench_row(run: Run, measurement: Measurement, build_name: str) -> dict[str, Any] | None:
    """None for all but llama-bench's speeds, and for a control, which the script would average into its build."""
    subject, build = measurement.subject, run.build
    test = parse_test(subject.test)
    if subject.benchmark != "llama-bench" or measurement.value is None or run.purpose == "control" or not test:
        return None
    model, fingerprint = subject.model or Model(), run.environment.fingerprint
    gpu = subject.device.name if subject.device else ""
    settings = _ALL_SETTINGS | subject.settings
    if settings["flash_attn"] == "auto":
        settings["flash_attn"] = "-1"
    return {
        "build_commit": build_name,
        "build_number": 0 if build.label else build.number or 0,
        "cpu_info": fingerprint.cpu if fingerprint else run.machine,
        # The script would average policies together unless something that it pairs on tells them apart.
        "gpu_info": gpu if run.policy.name == "default" else f"{gpu} [{run.policy.name}]",
        "backends": subject.backend or "",
        "model_filename": model.file or "",
        "model_type": model.label or "",
        "model_size": model.size_bytes or 0,
        "model_n_params": model.parameters or 0,
        **{name: int(value) if re.fullmatch(r"-?\d+", value) else value for name, value in settings.items()},
        "n_prompt": test.prompt,
        "n_gen": test.generated,
        "n_depth": test.depth,
        "test_time": f"{run.started_at:%Y-%m-%dT%H:%M:%SZ}" if run.started_at else "",
        "avg_ts": measurement.value,
        "stddev_ts": measurement.stddev,
        "samples_ts": measurement.samples,
    }
