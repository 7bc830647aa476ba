"""Score the slices against whole-size models with random weights: their kernels, and their projected effects.

    projection.py measure FOLDER --bin BIN MODEL=OTHER,OTHER ...
    projection.py score FOLDER

MODEL is a built-in slice. Each OTHER is set against BIN with no switch: it is a switch without its GGML_VK_, or another
build's folder. The whole models, 37 GiB in all, are written to --models unless they are there.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from vkwatch.analysis.profile.breakdown import break_down, profile_behind
from vkwatch.analysis.profile.names import parse_op
from vkwatch.collectors.backends.perf_logger import VARIABLE, read_blocks
from vkwatch.collectors.models.slices.catalog import MODELS
from vkwatch.collectors.models.slices.weights import write_model
from vkwatch.data.bundle import read_bundle
from vkwatch.data.model.test_names import Tokens
from vkwatch.data.model.value import build_value
from vkwatch.data.store.database import Store
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.profiles import load_profiles
from vkwatch.data.store.queries import list_builds, list_series
from vkwatch.data.store.results import list_results
from vkwatch.data.store.selection import Selection

VKWATCH = [sys.executable, "-m", "vkwatch.cli.main"]
DEFAULT = "default"
WHOLE_PROCESSES = 2


def measure(folder: Path, binaries: Path, model: str, others: list[str], path: Path) -> None:
    sides = {DEFAULT: (binaries, {})}
    for other in others:
        is_build = Path(other).is_dir()
        sides[Path(other).name] = (Path(other), {}) if is_build else (binaries, {f"GGML_VK_{other}": "1"})
    for bench in ("llama-bench", "profile"):
        for build in dict.fromkeys(build for build, _ in sides.values()):
            own = {name: variables for name, (place, variables) in sides.items() if place == build}
            policies = [f"--policy={name}:{min(own[name])}=1" if own[name] else f"--policy={DEFAULT}" for name in own]
            slices = ["--bench", bench, "--model", f"slice:{model}", "--out", folder / "slices.vkw", "--no-confirm"]
            subprocess.run([*VKWATCH, "run", "--bin", build, "--label", build.name, *policies, *slices], check=True)
    if not path.exists():
        write_model(path, MODELS[model]())
        os.sync()
    with (folder / "whole.jsonl").open("a") as results:
        taken: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for name, (build, variables) in list(sides.items()) * WHOLE_PROCESSES:
            for line in llama_bench(build, path, variables, "-p 512 -n 32 -d 0,4096").stdout.splitlines():
                row = json.loads(line)
                taken[name][test_of(row)].append(median(row["samples_ts"]))
        for name, (build, variables) in sides.items():
            speeds = {test: median(values) for test, values in taken[name].items()}
            side = {"build": build.name, "policy": name if variables else DEFAULT}
            print(json.dumps({"model": model, "side": name, **side, "speeds": speeds}), file=results, flush=True)
        # The last graph of each test is a measured one.
        log = llama_bench(binaries, path, {VARIABLE: "1"}, "-p 512 -n 4 -d 0,4096 -r 2 --progress").stderr
        for test in log.split(": starting")[1:]:
            graph = read_blocks(test)[-1]
            times = {op: line.calls * line.microseconds for op, line in graph.items()}
            print(json.dumps({"model": model, "ops": times}), file=results, flush=True)


def llama_bench(build: Path, model: Path, variables: dict[str, str], flags: str) -> subprocess.CompletedProcess[str]:
    program = next(build.rglob("llama-bench"))
    command = [program, "-m", model, "-fa", "1", "-o", "jsonl", *flags.split()]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)


def test_of(row: dict[str, Any]) -> str:
    """The slices generate 128 tokens. The whole models generate fewer of the same graph, to save time."""
    return Tokens(row["n_prompt"], 128 if row["n_gen"] else 0, row["n_depth"]).name


def score(folder: Path, store: Store) -> None:
    with (folder / "slices.vkw").open("rb") as file:
        add_runs(store, read_bundle(file))
    whole = [json.loads(line) for line in (folder / "whole.jsonl").read_text().splitlines()]
    series, builds = list_series(store), {stored.build.label: stored.key for stored in list_builds(store)}
    profiles = load_profiles(store, series, builds.values())
    results = list_results(store, Selection(benchmark="llama-bench"), None)

    def on_slice(side: dict[str, Any], test: str) -> tuple[Any, Any]:
        wanted = side["build"], side["policy"], test
        rows = [r for r in results if (r["label"], r["policy"], r["test"]) == wanted and side["model"] in r["model"]]
        [speed] = [one for one in series.values() if one.id == rows[0]["series"]]
        return profile_behind(speed, profiles[builds[side["build"]]]), build_value(row["value"] for row in rows)

    print(f"{'model':14} {'against':28} {'test':14} {'whole':>7} {'slice':>7} {'projected':>9}")
    errors: dict[str, list[tuple[float, bool]]] = {"slice": [], "projected": []}
    defaults = {side["model"]: side for side in whole if side.get("side") == DEFAULT}
    for other in (side for side in whole if side.get("side", DEFAULT) != DEFAULT):
        default = defaults[other["model"]]
        for test, speed in other["speeds"].items():
            (a, before), (b, after) = on_slice(default, test), on_slice(other, test)
            measured = speed / default["speeds"][test] - 1
            effects = {"slice": after / before - 1, "projected": (break_down(a, b, (before, after)).projected or 0) - 1}
            for name, effect in effects.items():
                errors[name].append((abs(effect - measured), abs(effect - measured) <= max(0.03, abs(measured) / 5)))
            figures = f"{measured:+7.1%} {effects['slice']:+7.1%} {effects['projected']:+9.1%}"
            missed = "" if errors["projected"][-1][1] else " missed"
            print(f"{other['model']:14} {other['side']:28} {test:14} {figures}{missed}")
    for name, found in errors.items():
        sizes = [size for size, _ in found]
        within = f"{sum(close for _, close in found)} of {len(found)} within 3 points or a fifth"
        print(f"{name}: {within}; median error {median(sizes):.1%}, largest {max(sizes):.1%}")

    run = {one.op for one in series.values() if one.op and one.policy == DEFAULT}
    kernels = {parse_op(op).kernel for op in run}
    for model in defaults:
        graphs = [side["ops"] for side in whole if side["model"] == model and "ops" in side]
        by_kernel = min(
            sum(t for op, t in g.items() if parse_op(op).kernel in kernels) / sum(g.values()) for g in graphs
        )
        by_name = min(sum(t for op, t in g.items() if op in run) / sum(g.values()) for g in graphs)
        print(
            f"{model}: the slices run the kernels of {by_kernel:.1%} of its GPU time, {by_name:.1%} at the same shape"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("measure", "score"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--bin", type=Path)
    parser.add_argument("--models", type=Path)
    args = parser.parse_intermixed_args()
    with TemporaryDirectory() as scratch:
        os.environ["VKWATCH_DB"] = str(Path(scratch, "store.duckdb"))
        for model, _, others in (pair.partition("=") for pair in args.pairs):
            measure(args.folder, args.bin, model, others.split(","), Path(args.models or scratch, f"{model}.gguf"))
        if args.step == "score":
            score(args.folder, Store())


if __name__ == "__main__":
    main()
