"""A view's data as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from ...data.model.series import Series
from ...data.text import csv_cell, format_settings

SERIES_FIELDS = (
    "machine",
    "device",
    "driver",
    "policy",
    "benchmark",
    "model",
    "settings",
    "test",
    "size_bytes",
    "backend",
    "op",
)


def series_fields(series: Series) -> list[object]:
    """The cells under SERIES_FIELDS, which every file has."""
    return [format_settings(series.settings) if name == "settings" else getattr(series, name) for name in SERIES_FIELDS]


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([csv_cell(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()
