"""Gather the lines of ggml's perf logger into graphs."""

import re
from dataclasses import dataclass, field

from ...backends import perf_logger
from ..rows import Graph

_PROGRESS = re.compile(r"llama-bench: benchmark \d+/\d+: (?:(starting)|(?:prompt|generation) run (\d{1,6})/)?")
_TOTAL = re.compile(r"Total time: [\d.e+]+ us")


@dataclass
class GraphLines:
    """Sees every line of a text in turn."""

    graph: Graph | None = None  # the one that is being printed
    margin: int = 0  # the width of what a service's log puts before each line
    test: int = 0  # as --progress counts them, over the whole text
    repetition: int | None = None
    found: list[Graph] = field(default_factory=list)  # those that have begun since the scanner last took them

    def takes(self, line: str) -> bool:
        """Whether this line is the logger's."""
        if " us" in line:
            if blocks := perf_logger.read_blocks(line[self.margin :]) or perf_logger.read_blocks(line.lstrip("`*- ")):
                if self.graph is None or not self.graph.ops.keys().isdisjoint(blocks[0]):
                    self.graph = Graph({}, self.test, self.repetition)
                    self.found.append(self.graph)
                self.graph.ops.update(blocks[0])
                return True
            if _TOTAL.search(line):
                self.graph = None
                return True
        elif perf_logger.HEADING in line:
            self.graph, self.margin = None, line.index(perf_logger.HEADING)
            return True
        elif line.endswith("-" * 16) and "|" not in line:
            return len(line) == self.margin + 16 or line[-17:-16] == " "
        elif "benchmark" in line and (progress := _PROGRESS.search(line)):
            self.test += progress[1] is not None
            self.repetition = int(progress[2]) if progress[2] else None
        return False
