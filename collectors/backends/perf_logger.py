"""What GGML_VK_PERF_LOGGER prints, in every era: a block for each graph, with a line for each op."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from ...data.model.profiles import GFLOPS, PROFILE, UNIT
from ...data.model.runs import Measurement, Subject

VARIABLE = "GGML_VK_PERF_LOGGER"
HEADING = "Vulkan Timings:"

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:e[-+]?\d{1,2})?"
# A name can hold spaces, commas and equals signs.
_LINE = re.compile(
    rf"^[ \t]*([A-Z][^:\n]{{0,2000}}): ([1-9]\d{{0,8}}) x ({_NUMBER}) us(?: = {_NUMBER} us)?(?: \(({_NUMBER}) GFLOPS)?",
    re.MULTILINE,
)


class Line(NamedTuple):
    calls: int
    microseconds: float  # of one call
    gflops: float | None


Block = dict[str, Line]  # by the op's name


def read_blocks(text: str) -> list[Block]:
    """A paste may have lost its first heading."""
    blocks = (
        {
            name: Line(int(calls), float(mean), float(gflops) if gflops else None)
            for name, calls, mean, gflops in _LINE.findall(part)
        }
        for part in text.split(HEADING)
    )
    return [block for block in blocks if block]


def op_measurements(repetitions: Sequence[Sequence[Block]], graphs: int, about: Subject) -> list[Measurement]:
    """A measurement for each op, from the blocks of each repetition of a test that runs so many graphs.

    The value is the median of the repetitions, since the first of them may wait for a shader to compile.
    """
    totals = [_added_up(blocks) for blocks in repetitions if blocks]
    about = replace(about, benchmark=PROFILE, unit=UNIT, better="lower")
    measurements = []
    for name, last in totals[-1].items() if totals else ():
        lines = [total[name] for total in totals if name in total]
        samples = tuple(round(line.microseconds, 3) for line in lines)
        rates = [line.gflops for line in lines if line.gflops]
        subject = replace(about, op=name, calls=last.calls / graphs)
        extra = {GFLOPS: round(median(rates), 1)} if rates else {}
        measurements.append(Measurement(subject=subject, value=median(samples), samples=samples, extra=extra))
    return measurements


def _added_up(blocks: Sequence[Block]) -> Block:
    by_name = defaultdict(list)
    for block in blocks:
        for name, line in block.items():
            by_name[name].append(line)
    total = {}
    for name, lines in by_name.items():
        calls, time = sum(line.calls for line in lines), sum(line.calls * line.microseconds for line in lines)
        work = sum(line.calls * line.microseconds * (line.gflops or 0) for line in lines)
        total[name] = Line(calls, time / calls, work / time if work else None)
    return total
