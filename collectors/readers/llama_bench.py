"""One row of llama-bench, by its JSON names, as a Measurement and a Build. CSV, SQL and SQLite use the same names."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...data.model.runs import Build, Measurement, Model, Subject
from ...data.model.series import USUAL_SETTINGS
from .syntax.cells import BadRow, parse_count, parse_name, parse_number
from .syntax.json_ import json_objects

Fields = Mapping[str, Any]

# llama-bench is younger than this build, so a lower number comes from a shallow clone or another repository.
FIRST_BUILD = 1000
IK_FORK = "ik_llama.cpp"
IK_SETTINGS = {"mla_attn", "attn_max_batch", "ser", "fused_moe", "fused_up_gate", "use_thp", "grouped_er"}

# Before the `backends` field, a row had a flag for each of these.
_BACKENDS = ("CUDA", "OpenCL", "Vulkan", "Kompute", "Metal", "SYCL", "GPU BLAS", "BLAS")
_BACKEND_FLAGS = {backend.lower().replace(" ", "_"): backend for backend in _BACKENDS}
_MODEL_FIELDS = ("model_filename", "model_type", "model_size", "model_n_params")
_TEST_FIELDS = ("n_prompt", "n_gen", "n_depth")
SUBJECT_FIELDS = {"backends", "test", *_BACKEND_FLAGS, *_MODEL_FIELDS, *_TEST_FIELDS}
_ORIGIN_FIELDS = ("build_commit", "build_number", "cpu_info", "gpu_info")
RESULT_FIELDS = {"avg_ts", "stddev_ts", "samples_ts"}
_NOT_SETTINGS = {*SUBJECT_FIELDS, *_ORIGIN_FIELDS, *RESULT_FIELDS}
_KNOWN_SETTINGS = {*USUAL_SETTINGS, *IK_SETTINGS, "n_threads", "load_mode"}
_REAL = math.fabs  # unlike `float`, it refuses text
_NUMBER = re.compile(r"[-+−]?\d[\d.,' ]{0,30}(?:[eE][-+]?\d+)?")
_WORDS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


def json_rows(text: str) -> list[dict[str, Any]]:
    """The whole rows in llama-bench's `json` or `jsonl` output."""
    return [found.fields for found in json_objects(text) if found.fields and "avg_ts" in found.fields]


def measurement_of(row: Fields) -> Measurement:
    """Its subject has no device: `gpu_info` lists every visible GPU, not the one that ran."""
    settings = setting_names(list(row))
    value, stddev, samples = result_of(row.get("avg_ts"), row.get("stddev_ts"), row.get("samples_ts"))
    extra = {key: cell for key, cell in row.items() if key not in _NOT_SETTINGS and key not in settings}
    return Measurement(subject=subject_of(row, settings), value=value, stddev=stddev, samples=samples, extra=extra)


def result_of(
    mean: Any, stddev: Any, samples: Any, decimal: str | None = None
) -> tuple[float, float | None, tuple[float, ...]]:
    # JSON's floats are finite already, and checking a million rows again would take seconds.
    if type(mean) is not float:
        mean = parse_number(mean, "avg_ts", decimal)
    if mean <= 0:
        raise BadRow(f"avg_ts is {mean:g}, so nothing was measured")
    if type(stddev) is not float:
        stddev = None if stddev in (None, "", "nan", "-nan") else parse_number(stddev, "stddev_ts", decimal)
    try:
        return mean, stddev, tuple(map(_REAL, samples)) if type(samples) is list else ()
    except (TypeError, OverflowError):
        return mean, stddev, tuple(parse_number(sample, "a sample") for sample in samples)


def subject_of(row: Fields, settings: Sequence[str]) -> Subject:
    tokens = [parse_count(row.get(key) or 0, key) for key in _TEST_FIELDS]
    test = parse_name(row.get("test")) or test_name(*tokens)
    if not test:
        raise BadRow("it names no test: n_prompt and n_gen are both missing or 0")
    size, parameters = (_exact_count(row, key) for key in ("model_size", "model_n_params"))
    label, file = parse_name(row.get("model_type")), base_name(row.get("model_filename"))
    return Subject(
        benchmark="llama-bench",
        test=test,
        unit="t/s",
        backend=_backend(row),
        model=Model(label=label, file=file, size_bytes=size, parameters=parameters) if label or file else None,
        settings={key: value for key in settings if (value := setting_text(key, row[key]))},
    )


def setting_names(keys: Sequence[str]) -> list[str]:
    """llama-bench prints its settings between the model and the test, so an unknown field there is one too."""
    between = keys[keys.index("model_n_params") + 1 :] if "model_n_params" in keys else []
    between = between[: between.index("n_prompt")] if "n_prompt" in between else []
    return [key for key in keys if key in _KNOWN_SETTINGS or (key in between and key not in _NOT_SETTINGS)]


def setting_text(key: str, value: object) -> str | None:
    """One spelling for what JSON, CSV, Markdown and spreadsheets each write their own way."""
    if (text := parse_name(value)) is None:
        return None
    text = _WORDS.get(text.lower(), text)
    if key != "ser" and _NUMBER.fullmatch(text):
        with suppress(BadRow):
            amount = (
                parse_count(text, key)
                if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text)
                else parse_number(text, key, ",")
            )
            text = f"{amount:.2f}" if key == "tensor_split" else f"{amount:.15g}"
    return "auto" if (key, text) == ("flash_attn", "-1") else text


def build_of(row: Fields) -> Build:
    """`vkwatch export` writes a variant's label where the commit goes."""
    commit = parse_name(row.get("build_commit"))
    label = commit if commit and not re.fullmatch(r"(?i)unknown|[\da-f.,+]+(-dirty)?", commit) else None
    return reported_build(commit, row.get("build_number"), IK_FORK if not IK_SETTINGS.isdisjoint(row) else label)


def reported_build(commit: object, build_number: object, label: str | None = None) -> Build:
    """The build that a binary reports, without a hash or a number that cannot be right."""
    text = str(commit or "").strip().lower().removesuffix("-dirty")
    counted = parse_count(build_number, "build_number") if build_number else 0
    return Build(
        commit=text if re.fullmatch(r"[0-9a-f]{6,64}", text) else None,
        number=counted if FIRST_BUILD <= counted < 1_000_000 else None,
        label=label or ("uncommitted" if str(commit).endswith("-dirty") else None),
    )


def test_name(n_prompt: int, n_gen: int, n_depth: int = 0) -> str:
    name = "+".join(f"{kind}{tokens}" for kind, tokens in (("pp", n_prompt), ("tg", n_gen)) if tokens)
    return f"{name} @ d{n_depth}" if name and n_depth else name


def base_name(path: object) -> str | None:
    return parse_name(re.split(r"[/\\]", str(path or ""))[-1])


def _exact_count(row: Fields, key: str) -> int | None:
    """A spreadsheet saves 116829156672 as 1.17E+11, which would pass for another model's."""
    cell = row.get(key)
    return parse_count(cell, key) if cell and not re.fullmatch(r"\d[.,]?\d{0,5}[eE]\+?\d+", str(cell)) else None


def _backend(row: Fields) -> str | None:
    if "backends" in row or not any(flag in row for flag in _BACKEND_FLAGS):
        return parse_name(row.get("backends"))
    return next((name for flag, name in _BACKEND_FLAGS.items() if setting_text(flag, row.get(flag)) == "1"), "CPU")
