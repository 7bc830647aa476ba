"""`test-backend-ops perf`, as it prints and as its SQL. The value is the time of one run, which every era reports."""

import re
from collections.abc import Sequence
from typing import Any

from ....data.model.runs import Subject
from ...backends.backend import backend_of_handle
from ..llama_bench import reported_build, setting_text
from ..rows import Hardware, Origin, Reader, Row, make_row
from ..syntax.cells import BadRow, parse_name, parse_number

_RESULT = re.compile(r"\b([A-Z][A-Z_\d]*)\(([^\n]{0,2000}?)\): +(\d+) runs - +([\d.,]+) us/run(?: - +(.*))?")
_RESULT_FIELDS = ("op_name", "op_params", "n_runs", "time_us", "throughput")
_BACKEND = re.compile(r"\bBackend \d+/\d+(?:: | \()(\w+)")
_DESCRIPTION = re.compile(r"Device description: (.*)")


class PerfPrintout:
    """Follows the lines that say which device the results below them are from."""

    def __init__(self) -> None:
        self.device: dict[str, str] = {}

    def __call__(self, line: str) -> dict[str, Any] | None:
        if "us/run" in line[:2500] and (result := _RESULT.search(line[:2500])):
            return dict(zip(_RESULT_FIELDS, result.groups(), strict=True)) | self.device
        if "Backend" in line and (backend := _BACKEND.search(line)):
            self.device = {"backend_name": backend[1]}
        elif "Device description" in line and (description := _DESCRIPTION.search(line)):
            self.device["device_description"] = description[1]
        return None


def reader(header: Sequence[str], _above: str = "") -> Reader | None:
    if not {"op_name", "op_params", "time_us"} <= set(header):
        return None

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        fields = {key: cell for key, cell in zip(header, cells, strict=True) if cell not in (None, "")}
        if fields.pop("test_mode", "perf") != "perf" or setting_text("", fields.pop("supported", 1)) == "0":
            return []
        microseconds = parse_number(fields.pop("time_us", None), "time_us", decimal)
        if microseconds <= 0:
            raise BadRow("time_us is 0, so nothing was measured")
        handle = parse_name(fields.pop("backend_name", None))
        description = parse_name(fields.pop("device_description", None))
        test = parse_name(f"{fields.pop('op_name', '')}({fields.pop('op_params', '')})")
        backend = handle and (backend_of_handle(handle) or None)
        subject = Subject(benchmark="test-backend-ops", test=test, unit="us", better="lower", backend=backend)
        hardware = Hardware(gpus=None if handle == "CPU" else description, handles=handle)
        origin = Origin(reported_build(fields.pop("build_commit", None), None), hardware)
        return [make_row(subject, microseconds, origin, time=fields.pop("test_time", None), extra=fields)]

    return Reader("test-backend-ops", read)
