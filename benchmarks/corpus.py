"""Import a corpus through the CLI, and check `vkwatch results --json` against its expected values.

    python benchmarks/corpus.py FOLDER [PART...]

FOLDER holds reports/ and field/ (each NAME with NAME.expected.json), strix-halo/ with strix-halo.expected.csv, and may
hold cases/, strix-halo-csv/, llama-bench/, h100/ and h100-profiles/. Those have no files of expected values, so they
are checked against the figures in the files themselves, picked out by simple patterns.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from statistics import median
from typing import Any

VKWATCH = str(Path(sys.executable).with_name("vkwatch"))
Rows = list[dict[str, Any]]
Check = tuple[str, object, object]  # what, found, expected


def imported(*paths: Path | str) -> tuple[Rows, int]:
    """The results of importing into a new store, and how many a second import adds."""
    with tempfile.TemporaryDirectory() as folder:
        store = ["--db", f"{folder}/store.duckdb", "--json"]
        command = [VKWATCH, "import", *paths, *store]
        _, report = (subprocess.run(command, capture_output=True, check=False).stdout for _ in range(2))
        rows = json.loads(subprocess.check_output([VKWATCH, "results", *store]))
    return [row for row in rows if row["benchmark"] != "placement"], json.loads(report)["added"]["measurements"]


def measured(rows: Rows, *fields: str) -> Counter[tuple[Any, ...]]:
    return Counter(tuple(row[field] for field in fields) for row in rows if row["value"] is not None)


def failures(rows: Rows) -> set[str]:
    return {row["failure"] for row in rows if row["failure"]}


def reports(folder: Path) -> Iterator[Check]:
    for path in sorted(folder.glob("*.txt")):
        expected = json.loads(path.with_suffix(".expected.json").read_text(encoding="utf-8"))
        rows, again = imported(path)
        fields = ("build_commit", "build_number", "device", "model", "test", "mean", "stddev")
        wanted = Counter(tuple(row[field] for field in fields) for row in expected["rows"])
        found = measured(rows, "commit", "build_number", "device", "model", "test", "value", "stddev")
        if path.name.startswith("koboldcpp"):  # its expected file lists no rows
            speeds = re.findall(r"Speed: ([\d.]+)", path.read_text(encoding="utf-8"))
            found, wanted = measured(rows, "value"), Counter((float(speed),) for speed in speeds)
        yield path.name, found, wanted
        yield f"{path.name}: failure, second import", (failures(rows), again), ({expected["failure"]} - {None}, 0)
    for path in sorted(set(folder.glob("*.json")) - set(folder.glob("*.expected.json"))):
        yield path.name, measured(imported(path)[0], "value"), printed_means([path])


def strix_halo(folder: Path) -> Iterator[Check]:
    with folder.with_suffix(".expected.csv").open(encoding="utf-8") as file:
        expected = list(csv.DictReader(file))
    rows, again = imported(folder)
    logs = defaultdict(list)
    for row in expected:
        figures = row["model"], row["test"], float(row["mean"]), float(row["stddev"])
        logs[row["build_commit"] or None, int(row["build_number"] or 0) or None, *figures].append(row["log"])
    fields = ("commit", "build_number", "model", "test", "value", "stddev")
    yield "strix-halo", measured(rows, *fields), Counter({key: len(names) for key, names in logs.items()})
    yield "strix-halo: machines, second import", (len({row["machine"] for row in rows}), again), (1, 0)
    crashed = sum("build:" not in path.read_text(encoding="utf-8") for path in folder.rglob("*.log"))
    yield "strix-halo: crashes", sum(row["failure"] is not None for row in rows), crashed

    # A log's name gives its model, driver and settings, so with the test it names the series that it belongs in.
    series_of, names_in = defaultdict(set), defaultdict(set)
    for row in rows:
        if len(names := logs.get(tuple(row[field] for field in fields), [])) == 1:
            # One model's file was replaced by a larger one of the same name.
            requantised = names[0].startswith("Qwen3-Next") and (row["build_number"] or 0) > 7670
            series_of[names[0], row["test"], requantised].add(row["series"])
            names_in[row["series"]].add(names[0])
    yield "strix-halo: broken series", [name for name, series in series_of.items() if len(series) > 1], []
    yield "strix-halo: mixed series", [names for names in names_in.values() if len(names) > 1], []


def printed_means(paths: Iterable[Path]) -> Counter[tuple[float]]:
    patterns = (
        r'"avg_ts": ([\d.]+)',
        r"([\d.]+) ± [\d.]+",
        r'"([\d.]+)","[\d.]+"$',
        r"'([\d.]+)', '[\d.]+'\);$",
        r'"speed(?:_pp|_tg)?": ([\d.]+)',
    )
    means: list[str] = []
    for text in (path.read_text(encoding="utf-8") for path in paths):
        means += [mean for pattern in patterns for mean in re.findall(pattern, text, re.MULTILINE)]
        if "S_PP t/s" in text:
            means += [mean for line in re.findall(r"^\| +\d.*", text, re.MULTILINE) for mean in line.split("|")[6:11:2]]
    return Counter((float(mean),) for mean in means)


def program_output(folder: Path) -> Iterator[Check]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".md", ".csv", ".json", ".jsonl", ".sql"))
    paths = [path for path in paths if path.name not in ("README.md", "manifest.jsonl", "vulkan-perf-logger.jsonl")]
    rows, again = imported(*paths)
    yield folder.name, measured(rows, "value"), printed_means(paths)
    yield f"{folder.name}: second import", again, 0
    yield f"{folder.name}: numbers that are no release's", {r["build_number"] for r in rows} & {*range(1000)}, set()
    for release in sorted(folder.glob("b[0-9]*")):
        formats = [release / f"multi-{form}.{form}" for form in ("md", "jsonl", "json", "csv", "sql")]
        rows, _ = imported(*formats, "--machine", "one")
        # The first two formats were run on a second model too.
        yield (
            f"{release.name}: formats in each series",
            Counter(Counter(r["series"] for r in rows).values()),
            {5: 16, 2: 16},
        )


def cases(folder: Path) -> Iterator[Check]:
    for path in sorted(folder.glob("880m-*")):
        lines = re.findall(r"^\d+ .*", path.read_text(encoding="utf-8"), re.MULTILINE)
        expected = Counter(
            (int(line.split()[0]) * {"KB": 2**10, "MB": 2**20}.get(line.split()[1], 1), float(value))
            for line in lines
            for value in re.findall(r"\d+\.\d+", line)
        )
        yield path.name, measured(imported(path)[0], "size_bytes", "value"), expected
    for name, columns in (("rx560-no-rebar.txt", 2), ("vega8-three-policies.txt", 3)):
        rows, _ = imported(folder / name)
        yield name, set(measured(rows, "test", "policy", "build").values()) | {len(rows)}, {1, 20 * columns}
    path = folder / "rx9070xt-release-bisect.csv"
    expected = Counter((int(b), t, float(v)) for b, t, v in list(csv.reader(path.read_text().splitlines()))[1:])
    yield path.name, measured(imported(path)[0], "build_number", "test", "value"), expected
    for name, kind, build in (
        ("renoir-assert", "assert", 6665),
        ("rx7900xt-same-assert", "assert", None),
        ("two-rtx5070ti-oom", "out_of_memory", 9439),
    ):
        yield name, [(r["failure"], r["build_number"]) for r in imported(folder / f"{name}.txt")[0]], [(kind, build)]


def field(folder: Path) -> Iterator[Check]:
    """Each case's expected file has its rows, and says in words what else must hold."""
    cases = {}
    for expectation in sorted(folder.glob("*.expected.json")):
        name, expected = expectation.name.partition(".")[0], json.loads(expectation.read_text(encoding="utf-8"))
        [path] = (path for path in folder.glob(f"{name}*") if path != expectation)
        rows, again = imported(path)
        cases[name] = rows
        test = "op" if expected["rows"] and "op" in expected["rows"][0] else "test"
        fields = ("build_commit", "build_number", "device", "model", test, "mean", "stddev")
        wanted = Counter(tuple(row[field] for field in fields) for row in expected["rows"])
        yield name, measured(rows, "commit", "build_number", "device", "model", test, "value", "stddev"), wanted
        yield f"{name}: failure, second import", (failures(rows), again), ({expected["failure"]} - {None}, 0)

    def distinct(name: str, *fields: str) -> set[Any]:
        return {itemgetter(*fields)(row) for row in cases[name]}

    for name, series, labels in (
        ("benchmark-column-blank-cells", 6, {"b5589-xe2-enabled", "b5583-master"}),
        ("driver-named-in-backend", 3, {None}),
        ("fork-against-stock", 1, {None, "strix-halo-vulkan", "lds-pad-tune"}),
        ("gpu-named-only-in-caption", 12, {"master"}),
        ("llama-benchy-metric-columns", 3, {None}),
        ("op-perf-two-gpus-before-after", 2, {"before", "after"}),
        ("vk-perf-logger-before-after", 5, {"before", "after"}),
        ("wrapper-fields-dropped", 4, {None}),
    ):
        yield f"{name}: series, labels", (len(distinct(name, "series")), distinct(name, "label")), (series, labels)
    yield "the abort's device", distinct("abort-backtrace-no-sign", "device"), {"AMD BC-250"}
    stacks = {("Vulkan", "RADV"), ("Vulkan", "AMDVLK"), ("ROCm", "ROCm 7.12")}
    yield "drivers in the backend field", distinct("driver-named-in-backend", "backend", "driver"), stacks
    yield "llama-benchy's runs", len(distinct("llama-benchy-metric-columns", "run")), 1
    yield "the wrapper's settings", {"build", "hipblaslt"} - set(cases["wrapper-fields-dropped"][0]["settings"]), set()
    for name, benchmark in (("cli-perf-summary", "llama-cli"), ("server-timing-lines", "llama-server")):
        yield f"{name}: benchmark", distinct(name, "benchmark", "unit"), {(benchmark, "t/s")}


def profiles(folder: Path) -> Iterator[Check]:
    for build, glu in (("b8224", 119), ("b9222", 160)):
        rows, again = imported(folder / build, "--build", build)
        speeds = [row for row in rows if not row["op"]]
        yield f"{build}: speeds", measured(speeds, "value"), printed_means((folder / build).glob("*.jsonl"))
        times = [row["value"] * row["calls"] for row in rows if (row["op"], row["test"]) == ("GLU", "pp512")]
        yield f"{build}: GLU within 2%, second import", (abs(median(times) / glu - 1) < 0.02, again), (True, 0)
        yield f"{build}: places", len(measured(rows, "machine", "device", "driver", "model")), 1


CHECKS = {
    "field": field,
    "h100-profiles": profiles,
    "reports": reports,
    "strix-halo": strix_halo,
    "cases": cases,
    "strix-halo-csv": program_output,
    "llama-bench": program_output,
    "h100": program_output,
}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    outcomes = Counter[bool]()
    for name in sys.argv[2:] or CHECKS:
        for what, found, expected in CHECKS[name](folder) if (folder := Path(sys.argv[1], name)).is_dir() else ():
            outcomes[found == expected] += 1
            if isinstance(found, Counter) and isinstance(expected, Counter) and found != expected:
                print(f"{what}: lacks {list(expected - found)[:3]}, and has {list(found - expected)[:3]} too many")
            elif found != expected:
                print(f"{what}: found {found}, expected {expected}")
    print(f"{outcomes[True]} of {outcomes.total()} checks pass")
    sys.exit(0 if outcomes[True] and not outcomes[False] else 1)


if __name__ == "__main__":
    main()
