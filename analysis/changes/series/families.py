"""A family is one test on one device, under every policy and driver. It is what gets analysed at a time."""

from collections import defaultdict
from collections.abc import Mapping

from ....data.model.series import Series

PLACEMENT = "placement"


def find_families(series: Mapping[int, Series]) -> list[tuple[list[int], list[int]]]:
    """The keys of each family, with those of the other series that its unnamed failures could belong to."""
    found = defaultdict(list)
    for key, one in series.items():
        settings = tuple(sorted(item for item in one.settings.items() if item[0] != "for"))
        what = (one.driver, one.policy) if one.benchmark == PLACEMENT else (one.test, one.size_bytes, one.unit)
        found[one.machine, one.device_id, one.backend, one.benchmark, one.model_id, settings, what].append(key)
    matches = _possible_matches(series)
    return [(keys, sorted({match for key in keys for match in matches.get(key, ())})) for keys in found.values()]


def _possible_matches(series: Mapping[int, Series]) -> dict[int, list[int]]:
    """A run that fails early may name no test or no device. For each such series, those that it could be."""
    vague = {key: one for key, one in series.items() if not (one.test and one.device_id)}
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
