"""The timings of a request to llama-server, llama-cli or koboldcpp. A test is named by the tokens that it had."""

import re
from collections.abc import Sequence
from typing import Any

from ....data.model.runs import Model, Subject
from ..llama_bench import base_name
from ..rows import KOBOLDCPP_REQUESTS, Reader, Row, make_row
from ..syntax.cells import BadRow, parse_count, parse_name, parse_number

_TIMING = re.compile(
    r"(prompt )?eval time = +([\d.,]+) ms / +(\d{1,9}) (?:tokens|runs) +"
    r"\( *[\d.,]+ ms per token, +([\d.,]+) tokens per second"
)
_BRIEF = re.compile(r"\[ Prompt: ([\d.,]+) t/s \| Generation: ([\d.,]+) t/s \]")
_KOBOLDCPP = re.compile(
    r"CtxLimit: ?\d+/\d+, (?:Amt:(?P<tokens>\d{1,9})/\d+, )?.*?Process:[\d.,]+s \((?:\S+ = )?(?P<pp>[\d.,]+)T/s\), "
    r"Generate:[\d.,]+s \((?:\S+ = )?(?P<tg>[\d.,]+)T/s\)"
)
_OF_CLI = re.compile(r"llama_perf_|common_perf_|llama_print_timings")
_REPLY_FIELDS = {"content", "choices", "usage"}
_ROUTED_TO = re.compile(r"proxying request to model (.{1,300}) on port")


class TimingPrintout:
    def __init__(self) -> None:
        self.model: str | None = None
        self.loaded = self.sampled = self.benchmarking = False

    def __call__(self, line: str) -> dict[str, Any] | None:
        line = line[:1000]
        self.loaded |= "llama_model_loader" in line
        self.benchmarking |= "Running benchmark" in line  # koboldcpp then prints the same figures twice
        self.sampled |= "sampl" in line
        if "eval time" in line and (timings := _TIMING.findall(line)):  # a paste may have lost its line breaks
            program = "llama-cli" if _OF_CLI.search(line) else "llama-server"
            if program == "llama-cli" and self.loaded and not self.sampled:
                return None  # a benchmark prints the same summary, of all its tests together
            speeds = {
                ("pp" if prompt else "tg") + tokens: speed
                for prompt, milliseconds, tokens, speed in timings
                if int(tokens) and re.search("[1-9]", milliseconds)  # a lone token takes no time: 1000000 t/s
            }
            return {"timed_by": program, "model": self.model, "speeds": speeds} if speeds else None
        if "CtxLimit" in line and not self.benchmarking and (request := _KOBOLDCPP.search(line)):
            speeds = {"pp": request["pp"], "tg" + (request["tokens"] or ""): request["tg"]}
            return {"timed_by": KOBOLDCPP_REQUESTS, "model": None, "speeds": speeds}
        if "Prompt" in line and (brief := _BRIEF.search(line)):
            return {"timed_by": "llama-cli", "model": None, "speeds": {"pp": brief[1], "tg": brief[2]}}
        if "proxying" in line and (routed := _ROUTED_TO.search(line)):
            self.model = parse_name(routed[1])
        return None


def reader(header: Sequence[str], _above: str = "") -> Reader | None:
    if "prompt_per_second" in header or ("timings" in header and not _REPLY_FIELDS.isdisjoint(header)):
        return Reader(_READER.name, lambda cells, _: _read_reply(dict(zip(header, cells, strict=True))), in_log=True)
    return _READER if tuple(header) == ("timed_by", "model", "speeds") else None


def _read_reply(reply: dict[str, Any]) -> list[Row]:
    """The JSON that llama-server answers with, or its `timings` alone."""
    timings = reply.get("timings", reply)
    if not isinstance(timings, dict):
        raise BadRow("it has no speeds")
    speeds = {
        f"{test}{parse_count(timings.get(f'{phase}_n'), f'{phase}_n')}": timings[f"{phase}_per_second"]
        for test, phase in (("pp", "prompt"), ("tg", "predicted"))
        if timings.get(f"{phase}_per_second") and timings.get(f"{phase}_n") != 1
    }
    return _read(("llama-server", base_name(reply.get("model")), speeds), None)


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
