"""What the columns of a table of tests are called, by llama-bench, compare-llama-bench.py and people."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ....data.model.series import USUAL_SETTINGS
from ..labels import is_label, names_hardware, tidy_label
from ..llama_bench import IK_SETTINGS

TEST = re.compile(r"(?:pp|tg) ?\d+(?: ?[+@] ?(?:pp|tg) ?\d+)?(?: ?@ ?d ?\d+)?", re.IGNORECASE)

# Each column's name here, and its other spellings.
_FACT_SPELLINGS = {
    "model": "model_type, model_name",
    "file": "model_filename, filename",
    "size": "model_size",
    "gibibytes": "model_size_gib, size_gib",
    "parameters": "params, num_of_par, num_of_parameters, model_n_params",
    "backend": "backends",
    "test": "test_name, metric",
    "operation": "ggml_op, op, op_name",
    "operands": "op_parameters, op_params",
    "gpus": "gpu, device, gpu_info",
    "cpu": "cpu_info",
    "build": "build_number, build_no, release, version, tag",
    "commit": "build_commit, hash, sha",
    "label": "branch, variant",
    "time": "date, timestamp, test_time, started_at",
    "unit": "units",
    "benchmark": "bench",
    "better": "direction",
    "committed_at": "commit_date, commit_time",
}
_SETTING_SPELLINGS = {
    "n_gpu_layers": "ngl, gpu_layers",
    "n_threads": "threads",
    "n_batch": "batch_size, batch",
    "n_ubatch": "microbatch_size, ubatch, ub",
    "type_k": "k_type, ctk",
    "type_v": "v_type, ctv",
    "flash_attn": "fa, flashattention, flash_attention",
    "use_mmap": "mmap",
    "split_mode": "sm",
    "main_gpu": "mg",
    "no_kv_offload": "nkvo",
    "tensor_split": "ts",
    "embeddings": "embd",
    "tensor_buft_overrides": "ot, tensor_overrides",
    "no_op_offload": "nopo",
    "no_host": "noh",
    "n_cpu_moe": "ncmoe, moe_cpu_layers",
    "devices": "dev",
    "use_direct_io": "dio, direct_io",
    "fit_target": "fitt",
    "fit_min_ctx": "fitc",
    "load_mode": "lm",
    "repack": "rpk",
    "mla_attn": "mla",
    "attn_max_batch": "amb",
    "fused_moe": "fmoe",
    "use_thp": "thp",
    "grouped_er": "ger",
}
_SPELLINGS = _FACT_SPELLINGS | _SETTING_SPELLINGS
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split(", ")}
FACTS = {*_FACT_SPELLINGS, "machine", "driver", "policy", "size_bytes", "failure", "settings", "simulated", "calls"}
SETTINGS = {*USUAL_SETTINGS, *IK_SETTINGS, *_SETTING_SPELLINGS}
KNOWN = FACTS | SETTINGS
DEPTHS = {"depth", "n_depth", "d", "kv_depth", "context_depth", "depth_tokens"}
CONTEXTS = {"context", "ctx", "n_ctx", "context_size", "context_length", "ctx_size", "context_tokens"}
_TEST_BY_ANOTHER_NAME = ("benchmark", "workload", "scenario", "task", "phase")

# As in "vae (s)", "load_ms" and "time [ms]". A lone "s" needs its brackets, since "tokens_s" is a rate.
_TIME_IN_NAME = re.compile(r"(?i)(?:[(\[](s|sec|[mnuµ]s)[)\]]|(?<!per)(?:^|[ _-])(seconds|secs?|[mnuµ]s)|time_(s))$")
NAME_OF_TIME = re.compile(r"(?i)(?:^|[ _-])(?:time|latency|duration|elapsed|ttft)$")
_VALUES = {"value", "mean", "avg", "average", "median", "result", "score", "speed", "throughput"}
_STDDEV = re.compile(r"(?<![a-z])(std(_?dev)?|stdev|sd)(?![a-z])|^(±|\+/?-)", re.IGNORECASE)
DERIVED_WORDS = (
    r"Δ|diff\w*|delta|speed.?up|slow.?down|change|ratio|gain|improve\w*|increase|decrease|uplift|boost|factor"
)
_COMPARING_WORDS = "faster|slower|vs|rel|relative|pct|percent|overhead|penalty|scaling|winner"
_DERIVED = re.compile(rf"%|Δ|(?<![a-z])({DERIVED_WORDS}|{_COMPARING_WORDS})(?![a-z])", re.IGNORECASE)
# Another figure of the same run, as opposed to the same figure of another build.
_METRIC = re.compile(
    r"(?i)(?<![a-z])(?:peak|min|max|median|p[59]\d|total|req|latency|ttf[tr]|tpot|itl|e2e|time|v?ram|memory|power|watts?"
    r"|temp|efficiency|energy|tokens|length|amount|count|ppl|perplexity|notes?|comments?|remarks?|status)(?![a-z])"
)
_PHASE = re.compile(
    r"(?i)(?<![a-z])(?:(?P<pp>pp|prompt(?:[ _](?:processing|eval))?|prefill|processing)"
    r"|(?:token[ _]|text[ _])?(?:tg|gen|generation|decode|decoding|eval))(?:[ _]speed)?(?![a-z\d])"
)
_UNIT = re.compile(
    r"(?<![a-z])(?:(?P<tokens>tk?/s(?:ec)?|t_s|tps|tok(?:en)?s?(?:/|[ _]per[ _])s(?:ec(?:ond)?)?)"
    r"|(?P<other>[GT]FLOPS|Gi?B/s)|[(\[](?P<time>s|ms|us|µs)[)\]])(?![a-z])",
    re.IGNORECASE,
)


_Parts = dict[int, tuple[str | None, str | None]]  # the label and the unit of each column, by its place


class ValueColumn(NamedTuple):
    place: int
    label: str | None = None
    unit: str | None = None
    test: str | None = None  # where the tests run across the table
    stddev: int | None = None  # the place of the column with its deviation
    plain: bool = False  # it is the only value column, and its name says nothing of a build or a policy


def column_name(cell: str) -> str:
    words = "_".join(re.findall(r"\w+", cell.lower()))
    return _NAMES.get(words, words)


def column_names(header: Sequence[str]) -> list[str]:
    names = [column_name(cell) for cell in header]
    if not names[0] and "label" not in names and TEST.search(header[1]):
        names[0] = "label"  # the corner is left blank above rows such as "master" and "PR"
    if {"test", "operation"}.isdisjoint(names) and not any(map(TEST.search, header)):
        other = next((name for name in _TEST_BY_ANOTHER_NAME if name in names), None)
        return ["test" if name == other else name for name in names]
    return names


def time_unit(name: str) -> str | None:
    """The unit that the name of a test or a column ends in."""
    match = _TIME_IN_NAME.search(name)
    unit = match and next(filter(None, match.groups())).lower()
    return "s" if unit and unit.startswith("sec") else unit


def value_columns(header: Sequence[str], names: Sequence[str]) -> list[ValueColumn]:
    """The columns that hold results. There are none unless this is the header of a table of tests."""
    if any(re.fullmatch(r"[\d.,]+(?: ?[^\w\s].*)?", cell) for cell in header):
        return []
    free = [p for p, key in enumerate(names) if key not in KNOWN and header[p]]
    deviations = [place for place in free if _STDDEV.search(header[place])]
    free = [place for place in free if place not in deviations and not _DERIVED.search(header[place])]
    parts = {place: _label_and_unit(header[place]) for place in free}
    if "test" not in names and "operation" not in names:
        return _tests_across(parts, names)

    values = [place for place in free if column_name(parts[place][0] or "") in _VALUES]
    chosen = [place for place in free if parts[place][1]]
    timed = [place for place in free if time_unit(header[place])]
    stddev = next(iter(deviations), None)
    if values and set(chosen) <= set(values):  # build, test, value
        return [ValueColumn(values[0], unit=parts[values[0]][1], stddev=stddev, plain=True)]
    if len(timed) == 1 and not (chosen or values):  # build, test, seconds
        return [ValueColumn(timed[0], unit=time_unit(header[timed[0]]), stddev=stddev, plain=True)]
    if not chosen:  # test | before | after
        last_fact = max(place for place, key in enumerate(names) if key in FACTS)
        chosen = [place for place in free if place > last_fact]
        chosen = [place for place in chosen if is_label(header[place]) or not _METRIC.search(header[place])]
        if not (any(_has_label(header[place]) for place in chosen) or ("model" in names and len(chosen) > 1)):
            return []
    if len(chosen) > 1 and all(_PHASE.search(parts[place][0] or "") for place in chosen):  # test | pp t/s | tg t/s
        phases = [_phase_column(place, *parts[place]) for place in chosen]
        if len({column.test for column in phases}) > 1:
            return phases
    chosen = _without_metrics(chosen, parts)
    columns, several = [], len(chosen) > 1
    for order, place in enumerate(chosen, 1):
        label, unit = parts[place]
        if several and sum(parts[other] == parts[place] for other in chosen) > 1:
            label = f"{label or 'column'} {order}"
        elif several and not label and len({parts[other][1] for other in chosen}) == 1:
            label = f"column {order}"
        elif not several and label and not is_label(label):
            label = None
        columns.append(ValueColumn(place, label, unit, None, place + 1 if place + 1 in deviations else None))
    return columns


def _tests_across(parts: _Parts, names: Sequence[str]) -> list[ValueColumn]:
    """For a table with no column of tests. Its headings name them, or at least say prompt or generation."""
    has_depth = not (DEPTHS | CONTEXTS).isdisjoint(names)
    parts = {place: part for place, part in parts.items() if names[place] not in DEPTHS | CONTEXTS}
    labels = {place: label for place, (label, _) in parts.items() if label and len(label) <= 60}
    if tests := {place: test[0] for place, label in labels.items() if (test := TEST.search(label))}:
        return [
            ValueColumn(p, tidy_label(labels[p].replace(test, " ")), "t/s", test.lower()) for p, test in tests.items()
        ]
    chosen = [place for place, (_, unit) in parts.items() if unit == "t/s"]
    if not chosen:
        chosen = [place for place, label in labels.items() if not _METRIC.search(label) and not parts[place][1]]
        phases = {place: _phase_column(place, *parts[place]).test for place in chosen}
        if {"pp", "tg"} <= set(phases.values()):
            chosen = [place for place in chosen if phases[place] != "speed"]
        elif not (has_depth and any(phases[place] != "speed" or _has_label(labels[place]) for place in chosen)):
            return []
    elif KNOWN.isdisjoint(names) and not has_depth and not any(_PHASE.search(labels.get(p, "")) for p in chosen):
        return []
    columns = [_phase_column(place, *parts[place]) for place in _without_metrics(chosen, parts)]
    return columns if len(columns) > 1 else [column._replace(label=None) for column in columns]


def _phase_column(place: int, label: str | None, unit: str | None) -> ValueColumn:
    if not (label and (phase := _PHASE.search(label))):
        return ValueColumn(place, label, unit, "speed")
    return ValueColumn(place, tidy_label(label.replace(phase[0], " ")), unit or "t/s", "pp" if phase["pp"] else "tg")


def _without_metrics(chosen: list[int], parts: _Parts) -> list[int]:
    """Columns stand for builds only if they hold the same figure. A latency or a peak beside a speed does not."""
    units = [parts[place][1] for place in chosen]
    main_unit = "t/s" if "t/s" in units else next(iter(units), None)

    def is_metric(label: str | None, unit: str | None) -> bool:
        return label is not None and not _has_label(label) and (unit != main_unit or _METRIC.search(label) is not None)

    return [place for place in chosen if not is_metric(*parts[place])] or [
        p for p in chosen if parts[p][1] == main_unit
    ][:1]


def _has_label(heading: str) -> bool:
    """Also within a longer name, such as b5583-master. A GPU, a driver or a backend is one too."""
    return is_label(re.sub("[-_]", " ", heading)) or is_label(heading) or names_hardware(heading)


def named_test(name: str) -> tuple[str, str] | None:
    """The test and the unit of a row that is named as a column would be: "Prompt processing (t/s)", "TTFT (ms)"."""
    label, unit = _label_and_unit(name)
    if label and (phase := _PHASE.fullmatch(label)) and unit in (None, "t/s"):
        return "pp" if phase["pp"] else "tg", "t/s"
    return (label, unit) if label and unit else None


def _label_and_unit(cell: str) -> tuple[str | None, str | None]:
    if not (match := _UNIT.search(cell)):
        return tidy_label(cell), None
    unit = "t/s" if match["tokens"] else match["other"] or match["time"]
    return tidy_label(cell.replace(match[0], " ")), unit
