"""The [nightly] section of vkwatch.toml. A suite's tables hold the options of `vkwatch run`."""

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ...collectors.benchmarks import find_benchmark
from ...collectors.models.files import anchored
from ...data.config import config_path
from ...data.errors import VkwatchError
from ...data.model.profiles import PROFILE
from ...data.model.record import Record
from ...jobs.nightly.suite import SuiteEntry
from ..options.workload import Measuring

# Flags that would be errors for the other benchmarks of a suite.
_MEANT_FOR = {
    "test": ("llama-bench", PROFILE),
    "arguments": ("llama-bench", PROFILE),
    "memory_order": ("transfer",),
    "op": ("ops",),
}
_LIST_OPTIONS = ("policy", "device", "model", "test", "size")
_NIGHT_OPTIONS = (
    "bin",
    "releases",
    "build",
    "repo",
    "build_command",
    "build_dir",
    "preset",
    "no_build",
    "machine",
    "out",
)
_ENTRY_OPTIONS = tuple(field.name for field in fields(Measuring) if field.name not in _NIGHT_OPTIONS)

Processes = Annotated[int, Meta(ge=1)] | None


class NightlySettings(Record, frozen=True, forbid_unknown_fields=True):
    repo: str | None = None
    releases: bool = False
    url: str | None = None
    history: str | None = None
    machine: str | None = None
    model: str | list[str] | None = None
    device: str | int | list[str | int] | None = None
    processes: Processes = None
    budget: Annotated[float, Meta(ge=0)] = 3600
    bisect: bool = False
    bisect_budget: Annotated[float, Meta(gt=0)] = 3 * 3600
    suite: tuple[dict[str, Any], ...] = ()


def beside_config(path: str | None) -> Path | None:
    """A path in the file is relative to the file, since a timer starts in any folder."""
    return _config_folder() / Path(path).expanduser() if path else None


def _config_folder() -> Path:
    return (config_path() or Path()).absolute().parent


def suite_of(settings: NightlySettings, flags: Measuring, processes: int | None) -> list[SuiteEntry]:
    """--bench or --command replaces the suite. Other flags override each entry that they make sense for."""
    usual = [{"bench": "llama-bench"}, {"bench": PROFILE}, {"bench": "ggml-transfer"}, {"bench": "transfer"}]
    tables = [{"bench": flags.benchmark}] if flags.bench or flags.command or flags.op else settings.suite or usual
    entries = []
    for number, table in enumerate(tables, 1):
        try:
            entries += _entries(table, settings, flags, processes, alone=len(tables) == 1)
        except (VkwatchError, msgspec.ValidationError) as error:
            place = f"{config_path()}, [[nightly.suite]] number {number}: " if tables is settings.suite else ""
            raise VkwatchError(f"{place}{error}") from None
    return entries


def _entries(
    table: dict[str, Any], settings: NightlySettings, flags: Measuring, processes: int | None, alone: bool
) -> list[SuiteEntry]:
    own = _parse_entry({"device": settings.device} | table)
    if find_benchmark(own.benchmark).uses_model and not own.model:
        own = replace(own, model=_parse_entry({"model": settings.model}).model)
    measuring = replace(own, **dict(_overrides(flags, own.benchmark, alone))).checked_by_default()
    if not (find_benchmark(measuring.benchmark).uses_model or measuring.command or measuring.benchmark == "ops"):
        measuring = replace(measuring, model=None)
    policies = measuring.policies() if measuring.policy or measuring.memory_order else None
    processes = processes or msgspec.convert(table.get("processes"), Processes) or settings.processes
    return [SuiteEntry(workload, policies, measuring.device or (), processes) for workload in measuring.workloads()]


def _parse_entry(table: dict[str, Any]) -> Measuring:
    values = {name.replace("-", "_"): value for name, value in table.items() if value is not None}
    values.pop("processes", None)
    if unknown := [name for name in values if name not in _ENTRY_OPTIONS]:
        raise VkwatchError(f"there is no option {unknown[0]}. Choose from processes, {', '.join(_ENTRY_OPTIONS)}.")
    for name in values.keys() & _LIST_OPTIONS:
        values[name] = list(map(str, values[name] if isinstance(values[name], list) else [values[name]]))
    if "model" in values:
        values["model"] = [anchored(name, _config_folder()) for name in values["model"]]
    measuring = msgspec.convert(values, Measuring)
    find_benchmark(measuring.benchmark)
    if any(number is not None and number <= 0 for number in (measuring.timeout, measuring.repetitions)):
        raise VkwatchError("timeout and repetitions must be above 0.")
    return measuring


def _overrides(flags: Measuring, bench: str, alone: bool) -> Iterator[tuple[str, Any]]:
    for name in _ENTRY_OPTIONS:
        applies = alone or bench in _MEANT_FOR.get(name, [bench])
        if applies and (value := getattr(flags, name)) not in (getattr(Measuring, name), []):
            yield name, value
