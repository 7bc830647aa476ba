"""The formats. JSON keys, SQL columns and the first row of any table are all headers, and the header tells which."""

from collections.abc import Sequence

from .backend_ops import backend_ops_reader
from .batched import batched_reader
from .records import record_reader
from .rows import Reader
from .tables import table_reader
from .transfer import transfer_reader

FORMATS = (record_reader, batched_reader, backend_ops_reader, transfer_reader, table_reader)
MAX_COLUMNS = 500


def find_reader(header: Sequence[str], above: str = "") -> Reader | None:
    """`above` is the text just before the header."""
    if not 2 <= len(header) <= MAX_COLUMNS:
        return None
    return next((reader for offer in FORMATS if (reader := offer(header, above))), None)
