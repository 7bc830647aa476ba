"""llama-bench's full rows: JSON, JSONL, CSV, SQL and SQLite. A file can hold millions, with few distinct subjects."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ....data.model.record import digest
from ....data.model.runs import Build, Measurement, Model, Subject
from ....data.model.series import USUAL_SETTINGS
from ..fields import off_mainline, states_its_source
from ..llama_bench import IK_FORK, IK_SETTINGS, base_name, reported_build, setting_text, test_name
from ..rows import Hardware, Origin, Reader, Row
from ..syntax.cells import BadRow, parse_count, parse_name, parse_number
from ..syntax.json_ import json_objects

Fields = Mapping[str, Any]
# Before the `backends` field, a row had a flag for each of these.
_BACKENDS = ("CUDA", "OpenCL", "Vulkan", "Kompute", "Metal", "SYCL", "GPU BLAS", "BLAS")
_BACKEND_FLAGS = {backend.lower().replace(" ", "_"): backend for backend in _BACKENDS}
_MODEL_FIELDS = ("model_filename", "model_type", "model_size", "model_n_params")
_TEST_FIELDS = ("n_prompt", "n_gen", "n_depth")
_SUBJECT_FIELDS = {"backends", "test", "gpu_info", "cpu_info", *_BACKEND_FLAGS, *_MODEL_FIELDS, *_TEST_FIELDS}
_BUILD_FIELDS = {"build_commit", "build_number"}
_NOT_SETTINGS = {*_SUBJECT_FIELDS, *_BUILD_FIELDS, "avg_ts", "stddev_ts", "samples_ts"}
_KNOWN_SETTINGS = {*USUAL_SETTINGS, *IK_SETTINGS, "n_threads", "load_mode"}
_ESSENTIAL = {"model_type", "model_filename", "n_prompt", "n_gen", "test"}
_NO_LABEL = re.compile(r"(?i)unknown|[\da-f.,+]+(-dirty)?")
_OPTIONAL = ("stddev_ts", "samples_ts", "test_time")


def json_rows(text: str) -> list[dict[str, Any]]:
    """The whole rows in llama-bench's `json` or `jsonl` output."""
    return [found.fields for found in json_objects(text) if found.fields and "avg_ts" in found.fields]


def measurement_of(fields: Fields) -> Measurement:
    """Its subject has no device: `gpu_info` lists every visible GPU, not the one that ran."""
    [row] = row_reader(tuple(fields)).read(list(fields.values()), None)
    return Measurement(subject=row.subject, value=row.value, stddev=row.stddev, samples=row.samples, extra=row.extra)


def build_of(row: Fields) -> Build:
    """`vkwatch export` writes a variant's label where the commit goes."""
    commit, label = row.get("build_commit"), None
    if not (isinstance(commit, str) and _NO_LABEL.fullmatch(commit)):
        commit = parse_name(commit)
        label = commit if commit and not _NO_LABEL.fullmatch(commit) else None
    return reported_build(commit, row.get("build_number"), IK_FORK if not IK_SETTINGS.isdisjoint(row) else label)


def reader(header: Sequence[str], _above: str = "") -> Reader | None:
    names = tuple(header if "avg_ts" in header else (re.sub(r"\W+", "_", cell.lower()) for cell in header))
    return row_reader(names) if "avg_ts" in names and not _ESSENTIAL.isdisjoint(names) else None


@lru_cache(maxsize=64)
def row_reader(keys: tuple[str, ...], shared: tuple[tuple[str, Any], ...] = ()) -> Reader:
    """`shared` are settings that all rows have alike, and that their cells leave out."""
    settings, header = _setting_names(keys), [key for key in keys if key not in dict(shared)]
    subject_names = [key for key in header if key in _SUBJECT_FIELDS or key in settings or states_its_source([key])]
    build_names = [key for key in header if key in _BUILD_FIELDS]
    extra_names = [key for key in header if key and key not in _NOT_SETTINGS and key not in settings]
    subject_cells, build_cells, extra_cells = (_picker(header, n) for n in (subject_names, build_names, extra_names))
    of_fork = dict.fromkeys(IK_SETTINGS.intersection(settings))
    value_at = header.index("avg_ts")
    stddev_at, samples_at, time_at = (header.index(key) if key in header else None for key in _OPTIONAL)

    @lru_cache(maxsize=2**16)
    def describe(*cells: Any) -> tuple[Subject, str, Hardware, str | None]:
        fields = dict(shared) | dict(zip(subject_names, cells, strict=True))
        subject = _subject(fields, settings)
        gpus, handles, cpu = (parse_name(fields.get(key)) for key in ("gpu_info", "devices", "cpu_info"))
        hardware = Hardware(gpus=gpus, handles=None if handles == "auto" else handles, cpu=cpu)
        return subject, digest(subject), hardware, off_mainline(fields)

    @lru_cache(maxsize=2**16)
    def build(*cells: Any) -> Build:
        return build_of(dict(zip(build_names, cells, strict=True)) | of_fork)

    def read(cells: Sequence[Any], decimal: str | None) -> tuple[Row]:
        try:
            subject, key, hardware, branch = describe(*subject_cells(cells))
            origin = Origin(build(*build_cells(cells)), hardware, branch)
        except TypeError:
            raise BadRow("a setting or a name is a list or an object") from None
        if subject.model is None and origin.build.label:
            raise BadRow(f"it names no model, and {origin.build.label!r} is no commit")  # a spreadsheet's totals
        # JSON's floats are finite already, and checking a million rows again would take seconds.
        value, stddev = cells[value_at], None if stddev_at is None else cells[stddev_at]
        if type(value) is not float:
            value = parse_number(value, "avg_ts", decimal)
        if value <= 0:
            raise BadRow(f"avg_ts is {value:g}, so nothing was measured")
        if type(stddev) is not float:
            stddev = None if stddev in (None, "", "nan", "-nan") else parse_number(stddev, "stddev_ts", decimal)
        samples = () if samples_at is None else _samples(cells[samples_at])
        extra = dict(zip(extra_names, extra_cells(cells)))  # noqa: B905  the keyword alone costs a third more
        time = None if time_at is None else cells[time_at]
        return (Row(subject, key, origin, value, stddev, samples, extra, time),)

    return Reader("llama-bench", read)


def _samples(cell: object) -> tuple[float, ...]:
    if type(cell) is tuple:  # from the decoder of large files, which has checked them
        return cell
    if not isinstance(cell, list):
        return ()
    try:
        return tuple(map(math.fabs, cell))  # unlike `float`, it refuses text
    except (TypeError, OverflowError):
        return tuple(parse_number(sample, "a sample") for sample in cell)


def _subject(row: Fields, settings: Sequence[str]) -> Subject:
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


def _setting_names(keys: Sequence[str]) -> list[str]:
    """llama-bench prints its settings between the model and the test, so an unknown field there is one too."""
    between = keys[keys.index("model_n_params") + 1 :] if "model_n_params" in keys else []
    between = between[: between.index("n_prompt")] if "n_prompt" in between else []
    return [key for key in keys if key in _KNOWN_SETTINGS or (key in between and key not in _NOT_SETTINGS)]


def _exact_count(row: Fields, key: str) -> int | None:
    """A spreadsheet saves 116829156672 as 1.17E+11, which would pass for another model's."""
    cell = row.get(key)
    return parse_count(cell, key) if cell and not re.fullmatch(r"\d[.,]?\d{0,5}[eE]\+?\d+", str(cell)) else None


def _backend(row: Fields) -> str | None:
    if "backends" in row or not any(flag in row for flag in _BACKEND_FLAGS):
        return parse_name(row.get("backends"))
    return next((name for flag, name in _BACKEND_FLAGS.items() if setting_text(flag, row.get(flag)) == "1"), "CPU")


def _picker(header: Sequence[str], names: Sequence[str]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    places = [header.index(key) for key in names]
    return itemgetter(*places) if len(places) > 1 else lambda cells: tuple(cells[place] for place in places)
