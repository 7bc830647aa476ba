"""A view's data as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from ..data.text import csv_cell


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([csv_cell(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()
