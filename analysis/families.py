"""A family is one test on one device, under every policy and driver. It is what gets analysed at a time."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from ..data.points import Points
from ..data.series import Series
from .breakage import failure_clues, placement_clues, with_passes
from .clues import Clue, Summary
from .levels import Levels, Setting, history, passing, side_histories
from .moves import Track
from .pairs import handover_clues, policy_clues
from .speed import speed_clues

PLACEMENT = "placement"


def families(series: Mapping[int, Series]) -> list[list[int]]:
    found = defaultdict(list)
    for key, one in series.items():
        settings = tuple(sorted(item for item in one.settings.items() if item[0] != "for"))
        what = (one.driver, one.policy) if one.benchmark == PLACEMENT else (one.test, one.size_bytes, one.unit)
        found[one.machine, one.device_id, one.backend, one.benchmark, one.model_id, settings, what].append(key)
    return list(found.values())


def could_be(failure: Series, series: Mapping[int, Series]) -> list[int]:
    """For a failure that names no test, the series that agree with all that it does name."""
    names = ("machine", "policy", "device_id", "driver")
    known = {name: value for name in names if (value := getattr(failure, name)) is not None}
    found = {
        key: other
        for key, other in series.items()
        if other.test and all(getattr(other, name) in (value, None) for name, value in known.items())
    }
    found = {key: other for key, other in found.items() if _may_share_model(failure, other)}
    # A crash log seldom says which program wrote it.
    return [key for key, other in found.items() if other.benchmark == failure.benchmark] or list(found)


def _may_share_model(one: Series, other: Series) -> bool:
    files = [series.model_facts and series.model_facts.file for series in (one, other)]
    if all(files):
        return files[0] == files[1]
    return one.model_id in (None, other.model_id) or one.model == other.model


def summarise(
    series: Mapping[int, Series], points: Mapping[int, Points], setting: Setting, passes: Points | None = None
) -> dict[int, Summary]:
    """Of each series of one family. `passes` are for a family of failures that name no test."""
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
