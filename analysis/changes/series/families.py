"""A family is one test on one device, under every policy and driver. It is what gets analysed at a time."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from ....data.model.points import Points
from ....data.model.series import Series
from .failures import failure_clues, placement_clues, with_passes
from .levels import Levels, Setting, history, passing, side_histories
from .moves import Track
from .pairs import handover_clues, policy_clues
from .signals import Clue, Summary
from .speed import speed_clues

PLACEMENT = "placement"


def families(series: Mapping[int, Series]) -> list[list[int]]:
    found = defaultdict(list)
    for key, one in series.items():
        settings = tuple(sorted(item for item in one.settings.items() if item[0] != "for"))
        what = (one.driver, one.policy) if one.benchmark == PLACEMENT else (one.test, one.size_bytes, one.unit)
        found[one.machine, one.device_id, one.backend, one.benchmark, one.model_id, settings, what].append(key)
    return list(found.values())


def lenders(series: Mapping[int, Series]) -> dict[int, list[int]]:
    """A run that fails early may name no test or no device. For each such series, those that it could be."""
    peers = defaultdict(list)
    for key, one in series.items():
        if one.test:
            peers[one.machine, one.policy, None].append(key)
        if one.test and one.device_id:
            peers[one.machine, one.policy, one.test].append(key)
    found = {}
    for key, one in series.items():
        if not (one.test and one.device_id):
            alike = [other for other in peers[one.machine, one.policy, one.test] if _could_be(one, series[other])]
            # A crash log seldom says which program wrote it.
            found[key] = [other for other in alike if series[other].benchmark == one.benchmark] or alike
    return found


def _could_be(vague: Series, other: Series) -> bool:
    # A log can name all the GPUs that it saw, where a table names the one that ran.
    devices = sorted((series.device_id or "" for series in (vague, other)), key=len)
    if devices[0] not in devices[1] or len({vague.driver, other.driver} - {None}) > 1:
        return False
    if vague.test and vague.settings != other.settings:
        return False
    files = [series.model_facts and series.model_facts.file for series in (vague, other)]
    if all(files):
        return files[0] == files[1]
    return vague.model_id in (None, other.model_id) or vague.model == other.model


def summarise(
    series: Mapping[int, Series], points: Mapping[int, Points], setting: Setting, passes: Points | None = None
) -> dict[int, Summary]:
    """Of each series of one family. `passes` are those of its lenders."""
    summaries, lines = {}, {}
    for key, one in series.items():
        line, asides = history(points[key], setting)
        levels = Levels(passing(line), asides, setting, one.better)
        summary = Summary(simulated=bool(points[key]["simulated"].any()))
        if len(levels):
            lines[key] = levels
            summary = replace(summary, first=levels.mark(0), last=levels.mark(len(levels) - 1))
        if len(levels) > 1 and one.better != "neither":
            summary = _with_speed(key, summary, levels)
        if len(levels.points) < len(line) and one.benchmark != PLACEMENT:
            borrowed = passes is not None
            failing = Levels(with_passes(line, passes) if borrowed else line, asides, setting, one.better)
            clues = (replace(clue, before=None) if borrowed else clue for clue in failure_clues(key, failing))
            summary = replace(summary, clues=(*summary.clues, *clues))
        summaries[key] = summary

    placements = {key: (series[key], levels) for key, levels in lines.items() if series[key].benchmark == PLACEMENT}
    shared = placement_clues(placements)
    for old, new in permutations([key for key, one in series.items() if one.better != "neither"], 2):
        a, b = series[old], series[new]
        noise = max(summaries[old].noise, summaries[new].noise, key=lambda noise: noise.sigma)
        if a.driver == b.driver and a.policy == "default" != b.policy:
            shared += policy_clues(old, new, b, points, setting, noise)
        elif a.policy == b.policy and a.driver and b.driver and old in lines and new in lines:
            shared += handover_clues(old, new, lines[old], lines[new], noise)
    for clue in shared:
        summaries[clue.series] = replace(summaries[clue.series], clues=(*summaries[clue.series].clues, clue))
    return summaries


def _with_speed(key: int, summary: Summary, levels: Levels) -> Summary:
    track = Track(levels)
    clues = speed_clues(key, track)
    known = [_span(clue, levels) for clue in clues] if len(levels.asides) else []
    for side in side_histories(levels.points, levels.asides, levels.setting):
        others = Levels(passing(side), levels.asides[levels.asides["control"]], levels.setting, levels.better)
        if len(others) > 1:
            # Measuring old builds again mostly finds the same steps again.
            for clue in speed_clues(key, Track(others)):
                up, start, end = _span(clue, others)
                if not any(up == same and first < end and start < last for same, first, last in known):
                    clues.append(clue)
    return replace(summary, clues=tuple(clues), noise=track.noise, last_gap=float(track.all_gaps[-1]))


def _span(clue: Clue, levels: Levels) -> tuple[bool, int, int]:
    """Whether it is for the better, and the positions of its two builds."""
    runs = levels.points[np.isin(levels.points["run"], [(clue.start or clue.end).run, clue.end.run])]
    return clue.size > 0, int(runs["position"].min()), int(runs["position"].max())
