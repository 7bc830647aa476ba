"""`test-backend-ops perf`, as it prints and as its SQL. The value is the time of one run, which every era reports."""

import re
from collections.abc import Sequence
from typing import Any

from ...data.model.runs import Subject
from .cells import BadRow, name, number
from .llama_bench import reported_build, setting_text
from .rows import Hardware, Origin, Reader, Row, make_row

PRINTED_HEADER = ("op_name", "op_params", "n_runs", "time_us", "throughput", "backend_name", "device_description")

_RESULT = re.compile(r"\b([A-Z][A-Z_\d]*)\(([^\n]{0,2000}?)\): +(\d+) runs - +([\d.,]+) us/run(?: - +(.*))?")
_BACKEND = re.compile(r"\bBackend \d+/\d+(?:: | \()(\w+)")
_DESCRIPTION = re.compile(r"Device description: (.*)")


class Printout:
    """Follows the lines that say which device the results below them are from."""

    def __init__(self) -> None:
        self.backend = self.description = None

    def cells(self, line: str) -> list[Any] | None:
        """The cells under PRINTED_HEADER, if this line is a result."""
        if "us/run" in line[:2500] and (result := _RESULT.search(line[:2500])):
            return [*result.groups(), self.backend, self.description]
        if "Backend" in line and (backend := _BACKEND.search(line)):
            self.backend, self.description = backend[1], None
        elif "Device description" in line and (description := _DESCRIPTION.search(line)):
            self.description = description[1]
        return None


def backend_ops_reader(header: Sequence[str], _above: str = "") -> Reader | None:
    if not {"op_name", "op_params", "time_us"} <= set(header):
        return None

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        fields = {key: cell for key, cell in zip(header, cells, strict=True) if cell not in (None, "")}
        if fields.pop("test_mode", "perf") != "perf" or setting_text("", fields.pop("supported", 1)) == "0":
            return []
        microseconds = number(fields.pop("time_us", None), "time_us", decimal)
        if microseconds <= 0:
            raise BadRow("time_us is 0, so nothing was measured")
        handle, description = name(fields.pop("backend_name", None)), name(fields.pop("device_description", None))
        subject = Subject(
            benchmark="test-backend-ops",
            test=name(f"{fields.pop('op_name', '')}({fields.pop('op_params', '')})"),
            unit="us",
            better="lower",
            backend=handle and (handle.rstrip("0123456789") or None),
        )
        hardware = Hardware(gpus=None if handle == "CPU" else description, handles=handle)
        origin = Origin(reported_build(fields.pop("build_commit", None), None), hardware)
        return [make_row(subject, microseconds, origin, time=fields.pop("test_time", None), extra=fields)]

    return Reader("test-backend-ops", read)
