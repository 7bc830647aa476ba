"""The input formats: one module and one line of `FORMATS` for each. `columns` has the column names for `tables`.

JSON keys, SQL columns and the first row of a table are all headers, so a format is read in any of these notations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..rows import Reader
from . import backend_ops, batched, koboldcpp, llama_bench, tables, timings, transfer

MAX_COLUMNS = 500


class Format(NamedTuple):
    reader: Callable[[tuple[str, ...], str], Reader | None]  # takes a header and the text above; None if not its own
    header_pattern: str  # for speed, a line is tried as a header only if it has some format's pattern, in lower case
    spaced_headers: Callable[[str], list[list[str]]] = lambda _: []  # ways to cut a header that is laid out with spaces
    # For results that are log lines. One is made for each text, sees every line, and gives a result's fields,
    # or none for a line that is only part of a result.
    printout: Callable[[], Callable[[str], dict[str, Any] | None]] | None = None
    printed_words: tuple[str, ...] = ()  # for speed, a text gets the printout only if it has one of these


FORMATS = (
    Format(llama_bench.reader, "avg.ts"),
    Format(batched.reader, "/s", batched.spaced_headers),
    Format(backend_ops.reader, "op_name", printout=backend_ops.PerfPrintout, printed_words=("us/run",)),
    Format(
        timings.reader,
        "timed_by",
        printout=timings.TimingPrintout,
        printed_words=("eval time", "Generation:", "CtxLimit"),
    ),
    Format(
        koboldcpp.reader, "processing.?speed", printout=koboldcpp.BenchmarkPrintout, printed_words=("GenerationSpeed",)
    ),
    Format(transfer.reader, " bw", transfer.spaced_headers),
    Format(tables.reader, tables.HEADER_PATTERN, tables.spaced_headers),
)


def find_reader(header: Sequence[str], above: str = "") -> Reader | None:
    """The reader of the first format that knows this header."""
    if not 2 <= len(header) <= MAX_COLUMNS:
        return None
    return next((reader for known in FORMATS if (reader := known.reader(tuple(header), above))), None)
