"""Turn the perf logger's graphs into profiles: which test each belongs to, and which of them were timed.

The logger prints warm-up and prefill graphs like any other. Without --progress, only their number tells them apart.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise, product

from msgspec.structs import replace

from ....data.model.profiles import PROFILE
from ....data.model.record import digest
from ....data.model.runs import Subject
from ....data.model.test_names import Tokens, parse_test
from ...backends.perf_logger import Block as Ops
from ...backends.perf_logger import op_measurements
from ..rows import NO_ORIGIN, Graph, Origin, Row, Section
from ..scan.captions import process_starts

MOST_KINDS = 50  # a server's log has another kind of graph for each length of prompt
SPEEDS_LEFT_OUT = "its t/s were measured under the perf logger, which slows them, so they are left out"
_UNCOUNTED = "its graphs do not add up to its test's, so the profile is of the last kind of graph alone"
_ANY_PROGRAM = Subject(benchmark=PROFILE, test=None, backend="Vulkan")

Note = Callable[[str], None]
_Repetitions = list[list[Ops]]  # the blocks that each timed repetition of a test printed


def join_streams(processes: list[Section], known_pair: bool) -> None:
    """Give the graphs of a standard error to the rows of its standard output, where the two were saved apart."""
    outputs = [process for process in processes if process.rows and not process.graphs]
    errors = [process for process in processes if process.graphs and not process.rows]
    if not (outputs and errors):
        return
    if not known_pair:
        [output, *others], graphs = outputs, [graph for error in errors for graph in error.graphs]
        introduced = output.caption or errors[0].caption or process_starts(output.log.split("\n"))
        if others or introduced or not _timed(output.rows, graphs):
            return
    pairs = zip(outputs, errors, strict=True) if len(outputs) == len(errors) else product(outputs[:1], errors)
    for output, error in pairs:
        output.graphs += error.graphs
        output.before, output.after = [*error.before, *output.before], [*output.after, *error.inside, *error.after]
        processes.remove(error)
    for output in outputs:
        output.profiled = True


def profile_rows(process: Section, note: Note) -> list[Row]:
    """The ops of a process, in place of its speeds."""
    graphs = _whole(process.graphs, note)
    speeds = [row for row in process.rows if row.value is not None]
    if speeds:
        note(SPEEDS_LEFT_OUT)
    tests = [row for row in speeds if row.subject.benchmark == "llama-bench"]
    if not tests:
        return _of_any_program(graphs, speeds[-1] if speeds else None, note)
    by_row = {place: list(group) for place, group in groupby(graphs, lambda graph: graph.rows_before)}
    if len(tests) > 1 and len(by_row) == 1:  # the two streams were not printed in turn
        if timed := _timed(tests, graphs):
            return [op for row, found in zip(tests, timed, strict=True) for op in _of_test(row, found)]
        return _of_any_program(graphs, None, note)
    rows = []
    for place, row in enumerate(tests):
        if own := by_row.pop(place, None):
            timed = _timed([row], own)
            rows += _of_test(row, timed[0]) if timed else _of_last_kind(row, own, note)
    if by_row:
        note("the graphs after its last row are of a test that did not finish, and are left out")
    return rows


def _whole(graphs: list[Graph], note: Note) -> list[Graph]:
    """A paste or a crash can begin or end in the middle of a graph."""
    if len(graphs) < 2:
        return graphs
    first, last, others = list(graphs[0].ops), list(graphs[-1].ops), [list(graph.ops) for graph in graphs]
    lacks_start = any(len(names) > len(first) and names[-len(first) :] == first for names in others)
    lacks_end = any(len(names) > len(last) and names[: len(last)] == last for names in others)
    if lacks_start or lacks_end:
        note("a graph that is cut off was left out")
    return graphs[1 if lacks_start else 0 : -1 if lacks_end else None]


def _timed(tests: Sequence[Row], graphs: Sequence[Graph]) -> list[_Repetitions] | None:
    """The timed repetitions of each test, or None if these cannot be its graphs."""
    tokens = [parse_test(row.subject.test) for row in tests]
    if not all(tokens):
        return None
    announced: dict[int, dict[int, list[Ops]]] = defaultdict(lambda: defaultdict(list))
    for graph in graphs:
        if graph.repetition:
            announced[graph.test][graph.repetition].append(graph.ops)
    if len(announced) == len(tests):
        return [list(repetitions.values()) for repetitions in announced.values()]
    kinds = [_kind(graph.ops) for graph in graphs]
    fitting = []
    for layout in _layouts(tests, list(filter(None, tokens)), len(graphs)):
        alike = all(kinds[span] == kinds[spans[-1]] for spans in layout for span in spans)
        found = [[[graph.ops for graph in graphs[span]] for span in spans] for spans in layout]
        if alike and all(_graphs_in(repetitions[-1]) == 1 for repetitions in found):
            if _operations(found[0][0][0]) == _operations(graphs[0].ops):  # as a warm-up begins
                return found
            fitting.append(found)
    return next(iter(fitting), None)


def _layouts(tests: Sequence[Row], tokens: Sequence[Tokens], blocks: int) -> Iterator[list[list[slice]]]:
    """Each way that llama-bench could have printed so many blocks, as the place of each repetition of each test.

    A graph that is split between devices prints several blocks. Old builds fill the cache before every repetition. New
    ones fill it once, and keep it for the next test if that has the same depth.
    """
    warm_ups, prefills, timed = [], [], []
    for row, test in zip(tests, tokens, strict=True):
        warm_ups.append(Tokens(test.prompt, min(test.generated, 1)).graphs(row.subject.settings))
        prefills.append(Tokens(test.depth, 0).graphs(row.subject.settings))
        timed.append(test.graphs(row.subject.settings))
    none = [0] * len(tests)
    depths = [0, *(test.depth for test in tokens)]
    at_new_depths = [0 if old == new else graphs for (old, new), graphs in zip(pairwise(depths), prefills, strict=True)]
    fills = [(none, prefills), (at_new_depths, none), (prefills, none), (none, none)]  # once, and in each repetition
    splits = (split for split in range(1, min(blocks, 500) + 1) if blocks % split == 0)
    for split, warming, (once, each) in product(splits, (warm_ups, none), fills):
        repetitions, rest = divmod(blocks // split - sum(warming) - sum(once), sum(timed) + sum(each))
        if rest or repetitions < 1 or len(tests[0].samples) not in (0, repetitions):
            continue
        layout, position = [], 0
        for warm_up, prefill, refill, graphs in zip(warming, once, each, timed, strict=True):
            position += split * (warm_up + prefill)
            layout.append(spans := [])
            for _ in range(repetitions):
                position += split * (refill + graphs)
                spans.append(slice(position - split * graphs, position))
        yield layout


def _of_test(row: Row, repetitions: _Repetitions) -> list[Row]:
    tokens = parse_test(row.subject.test)
    return _rows(repetitions, tokens.graphs(row.subject.settings) if tokens else 1, row.subject, row.origin, row.time)


def _of_last_kind(row: Row, graphs: Sequence[Graph], note: Note) -> list[Row]:
    """For a part of a log, or blocks that each add up several graphs. A test's last graph is always a timed one."""
    note(_UNCOUNTED)
    blocks = [graph.ops for graph in graphs]
    # What is left over at the end of a test makes a smaller block than the one before.
    last = blocks[-2] if len(blocks) > 1 and _graphs_in(blocks[-2:-1]) > _graphs_in(blocks[-1:]) else blocks[-1]
    alike = [[block] for block in blocks if _kind(block) == _kind(last)]
    return _rows(alike[1:] or alike, _graphs_in([last]), row.subject, row.origin, row.time)


def _of_any_program(graphs: Sequence[Graph], speed: Row | None, note: Note) -> list[Row]:
    """With no test to go by, each kind of graph is a profile of its own. The first of a kind is its warm-up."""
    announced = [graph for graph in graphs if graph.repetition]
    kinds: dict[object, _Repetitions] = defaultdict(list)
    for graph in announced or graphs:
        kinds[_kind(graph.ops)].append([graph.ops])
    kept = list(kinds.values())
    if len(kept) > MOST_KINDS:
        note(f"of its {len(kept):,} kinds of graph, only the {MOST_KINDS} commonest are kept")
        kept = sorted(kept, key=len, reverse=True)[:MOST_KINDS]
    about = replace(_ANY_PROGRAM, model=speed.subject.model) if speed else _ANY_PROGRAM
    rows = []
    for number, alike in enumerate(kept, 1):
        subject = replace(about, settings={"graph": str(number)}) if len(kept) > 1 else about
        rows += _rows(alike if announced else alike[1:] or alike, 1, subject, NO_ORIGIN, None)
    return rows


def _rows(repetitions: _Repetitions, graphs: int, about: Subject, origin: Origin, time: object) -> list[Row]:
    test = digest(about)
    return [
        Row(op.subject, f"{test} {op.subject.op}", origin, op.value, None, op.samples, op.extra, time)
        for op in op_measurements(repetitions, graphs, about)
    ]


def _kind(block: Ops) -> tuple[tuple[str, int], ...]:
    return tuple((name, line.calls) for name, line in block.items())


def _operations(block: Ops) -> set[str]:
    return {name.replace("(", " ").split()[0] for name in block}


def _graphs_in(blocks: Sequence[Ops]) -> int:
    """GGML_VK_PERF_LOGGER_FREQUENCY adds graphs up. Each of llama.cpp's has an op that it calls only once."""
    return math.gcd(*(line.calls for block in blocks for line in block.values()))
