"""llama-bench's full rows: JSON, JSONL, CSV, SQL and SQLite. A file can hold millions, with few distinct subjects."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ...data.model.record import digest
from ...data.model.runs import Build, Subject
from .cells import BadRow, name
from .llama_bench import RESULT_FIELDS, SUBJECT_FIELDS, build_of, result_of, setting_names, subject_of
from .rows import Hardware, Origin, Reader, Row

_ESSENTIAL = {"model_type", "model_filename", "n_prompt", "n_gen", "test"}


def record_reader(header: Sequence[str], _above: str = "") -> Reader | None:
    names = tuple(header if "avg_ts" in header else (re.sub(r"\W+", "_", cell.lower()) for cell in header))
    return _reader(names) if "avg_ts" in names and not _ESSENTIAL.isdisjoint(names) else None


@lru_cache(maxsize=64)
def _reader(header: tuple[str, ...]) -> Reader:
    settings = setting_names(header)
    about_names = [key for key in header if key in {*SUBJECT_FIELDS, *settings, "gpu_info", "cpu_info"}]
    build_names = [key for key in header if key in ("build_commit", "build_number")]
    extra_names = [key for key in header if key and key not in {*about_names, *build_names, *RESULT_FIELDS}]
    about_cells, build_cells, extra_cells = (_picker(header, keys) for keys in (about_names, build_names, extra_names))
    value_at = header.index("avg_ts")
    stddev_at, samples_at, time_at = (
        header.index(key) if key in header else None for key in ("stddev_ts", "samples_ts", "test_time")
    )

    @lru_cache(maxsize=2**16)
    def about(*cells: Any) -> tuple[Subject, str, Hardware]:
        fields = dict(zip(about_names, cells, strict=True))
        subject = subject_of(fields, settings)
        gpus, handles, cpu = (name(fields.get(key)) for key in ("gpu_info", "devices", "cpu_info"))
        return subject, digest(subject), Hardware(gpus=gpus, handles=None if handles == "auto" else handles, cpu=cpu)

    @lru_cache(maxsize=2**16)
    def build(*cells: Any) -> Build:
        return build_of(dict.fromkeys(settings) | dict(zip(build_names, cells, strict=True)))

    def read(cells: Sequence[Any], decimal: str | None) -> tuple[Row]:
        try:
            subject, key, hardware = about(*about_cells(cells))
            origin = Origin(build(*build_cells(cells)), hardware)
        except TypeError:
            raise BadRow("a setting or a name is a list or an object") from None
        if subject.model is None and origin.build.label:
            raise BadRow(f"it names no model, and {origin.build.label!r} is no commit")  # a spreadsheet's totals
        value, stddev, samples = result_of(
            cells[value_at],
            None if stddev_at is None else cells[stddev_at],
            None if samples_at is None else cells[samples_at],
            decimal,
        )
        extra = dict(zip(extra_names, extra_cells(cells)))  # noqa: B905  the keyword alone costs a third more
        time = None if time_at is None else cells[time_at]
        return (Row(subject, key, origin, value, stddev, samples, extra, time),)

    return Reader("llama-bench", read)


def _picker(header: Sequence[str], names: Sequence[str]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    places = [header.index(key) for key in names]
    return itemgetter(*places) if len(places) > 1 else lambda cells: tuple(cells[place] for place in places)
