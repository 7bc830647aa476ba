"""A family is one test of one model on one machine, under every device, driver, policy and setting.

It is what gets analysed at a time. The ops of a profile have families of their own, which the snapshot makes.
"""

from collections import defaultdict
from collections.abc import Mapping

from ....data.model.series import IMPORTED, Series, differing_settings
from ....data.model.snapshot import Family
from .thresholds import THRESHOLDS

PLACEMENT = "placement"


def find_families(series: Mapping[int, Series]) -> list[Family]:
    found = defaultdict(list)
    for key, one in series.items():
        if one.benchmark == PLACEMENT:
            found[one.setup, one.backend, one.model_id, one.compared_settings].append(key)
        else:
            what = one.benchmark, one.model_id, one.test, one.op, one.size_bytes, one.unit, one.better
            found[_without_gpus(one.machine), what].append(key)
    matches = _possible_matches(series)
    return [(keys, {key: matches[key] for key in keys if matches.get(key)}) for keys in found.values()]


def are_twins(a: Series, b: Series) -> bool:
    """Whether one series of a family could take the other's place."""
    is_one_machine = a.machine in (b.machine, _without_gpus(b.machine)) or b.machine == _without_gpus(a.machine)
    is_near = a.policy == b.policy and len(differing_settings(a, b)) <= THRESHOLDS.twin_settings
    return is_one_machine and is_near and a.measure.has_direction


def _without_gpus(machine: str) -> str:
    """An imported machine is named for its GPUs and then its CPU, so it gets this name when it loses its GPUs."""
    return IMPORTED + machine.rpartition("+")[2] if machine.startswith(IMPORTED) and "+" in machine else machine


def _possible_matches(series: Mapping[int, Series]) -> dict[int, list[int]]:
    """A run that fails early may name no test or no device. For each such series, those that it could be."""
    vague = {key: one for key, one in series.items() if not (one.op or (one.test and one.device_id))}
    if not vague:
        return {}
    peers = defaultdict(list)
    for key, one in series.items():
        if one.test:
            peers[one.machine, one.policy, None].append(key)
        if one.test and one.device_id:
            peers[one.machine, one.policy, one.test].append(key)
    found = {}
    for key, one in vague.items():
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
