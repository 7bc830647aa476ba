"""What the columns of a table of tests are called, by llama-bench, compare-llama-bench.py and people."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ....data.model.series import USUAL_SETTINGS
from ..labels import is_label, tidy_label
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
FACTS = {*_FACT_SPELLINGS, "machine", "driver", "policy", "size_bytes", "failure", "settings", "simulated"}
SETTINGS = {*USUAL_SETTINGS, *IK_SETTINGS, *_SETTING_SPELLINGS}
KNOWN = FACTS | SETTINGS

# As in "vae (s)", "load_ms" and "time [ms]". A lone "s" needs its brackets, since "tokens_s" is a rate.
_TIME_IN_NAME = re.compile(r"(?i)(?:[(\[](s|sec|[mnuµ]s)[)\]]|(?<!per)(?:^|[ _-])(seconds|secs?|[mnuµ]s)|time_(s))$")
NAME_OF_TIME = re.compile(r"(?i)(?:^|[ _-])(?:time|latency|duration|elapsed|ttft)$")
_VALUES = {"value", "mean", "avg", "average", "median", "result", "score", "speed", "throughput"}
_STDDEV = re.compile(r"(?<![a-z])(std(_?dev)?|stdev|sd)(?![a-z])|^(±|\+/?-)", re.IGNORECASE)
_DERIVED = re.compile(
    r"%|Δ|(?<![a-z])(diff\w*|delta|speed.?up|change|ratio|gain|improvement|vs)(?![a-z])", re.IGNORECASE
)
_UNIT = re.compile(
    r"(?<![a-z])(?:(?P<tokens>tk?/s(?:ec)?|t_s|tps|tok(?:en)?s?(?:/|[ _]per[ _])s(?:ec(?:ond)?)?)"
    r"|(?P<other>[GT]FLOPS|Gi?B/s)|[(\[](?P<time>s|ms|us|µs)[)\]])(?![a-z])",
    re.IGNORECASE,
)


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
    if "test" not in names and "operation" not in names:  # the tests may run across the table
        return [
            ValueColumn(place, tidy_label(label.replace(test[0], " ")), "t/s", test[0].lower())
            for place, (label, _) in parts.items()
            if label and len(label) <= 60 and (test := TEST.search(label)) and not KNOWN.isdisjoint(names)
        ]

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
        if not (any(is_label(header[place]) for place in chosen) or ("model" in names and len(chosen) > 1)):
            return []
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


def _label_and_unit(cell: str) -> tuple[str | None, str | None]:
    if not (match := _UNIT.search(cell)):
        return tidy_label(cell), None
    unit = "t/s" if match["tokens"] else match["other"] or match["time"]
    return tidy_label(cell.replace(match[0], " ")), unit
