"""The timing lines of llama-server and llama-cli. A test is named by the tokens that the request happened to have."""

import re
from collections.abc import Sequence
from typing import Any

from ....data.model.runs import Model, Subject
from ..rows import Reader, Row, make_row
from ..syntax.cells import BadRow, parse_name, parse_number

_TIMING = re.compile(
    r"(prompt )?eval time = +[\d.,]+ ms / +(\d{1,9}) (?:tokens|runs) +"
    r"\( *[\d.,]+ ms per token, +([\d.,]+) tokens per second"
)
_BRIEF = re.compile(r"\[ Prompt: ([\d.,]+) t/s \| Generation: ([\d.,]+) t/s \]")
_OF_CLI = re.compile(r"llama_perf_|common_perf_|llama_print_timings")
_ROUTED_TO = re.compile(r"proxying request to model (.{1,300}) on port")


class TimingPrintout:
    def __init__(self) -> None:
        self.model: str | None = None
        self.loaded = self.sampled = False

    def __call__(self, line: str) -> dict[str, Any] | None:
        line = line[:1000]
        self.loaded |= "llama_model_loader" in line
        self.sampled |= "sampl" in line
        if "eval time" in line and (timing := _TIMING.search(line)) and int(timing[2]):
            program = "llama-cli" if _OF_CLI.search(line) else "llama-server"
            if program == "llama-cli" and self.loaded and not self.sampled:
                return None  # a benchmark prints the same summary, of all its tests together
            speeds = {("pp" if timing[1] else "tg") + timing[2]: timing[3]}
            return {"timed_by": program, "model": self.model, "speeds": speeds}
        if "Prompt" in line and (brief := _BRIEF.search(line)):
            return {"timed_by": "llama-cli", "model": None, "speeds": {"pp": brief[1], "tg": brief[2]}}
        if "proxying" in line and (routed := _ROUTED_TO.search(line)):
            self.model = parse_name(routed[1])
        return None


def reader(header: Sequence[str], _above: str = "") -> Reader | None:
    return _READER if tuple(header) == ("timed_by", "model", "speeds") else None


def _read(cells: Sequence[Any], _decimal: str | None) -> list[Row]:
    program, label, speeds = cells
    if not isinstance(speeds, dict):
        raise BadRow("it has no speeds")
    model = Model(label=label) if label else None
    measured = [(test, parse_number(speed, "the speed")) for test, speed in speeds.items()]
    return [
        make_row(Subject(benchmark=program, test=test, unit="t/s", model=model), speed)
        for test, speed in measured
        if speed
    ]


_READER = Reader("timing lines", _read, in_log=True)
