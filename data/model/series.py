"""The one rule that decides which subjects are the same series."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import field
from msgspec.structs import replace

from ..text import format_bytes
from .devices import SEPARATOR, device_slug, short_name, split_names
from .hardware import Device, MemoryClass
from .measure import Better, Measure
from .models import KnownModel, identify_models
from .record import Record, digest
from .runs import Model, Subject

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

IMPORTED = "imported-"  # begins the name of a machine that is known only from saved output
UNKNOWN_MACHINE = f"{IMPORTED}unknown"  # of imported results that name no hardware

# Settings with these values are left out of a series, so a format or an era that lacks the field still matches.
USUAL_SETTINGS = {
    "n_gpu_layers": "all",
    "n_batch": "2048",
    "n_ubatch": "512",
    "type_k": "f16",
    "type_v": "f16",
    "flash_attn": "0",
    "use_mmap": "1",
    "split_mode": "layer",
    "main_gpu": "0",
    "no_kv_offload": "0",
    "tensor_split": "0.00",
    "embeddings": "0",
    "cpu_mask": "0x0",
    "cpu_strict": "0",
    "poll": "50",
    "tensor_buft_overrides": "none",
    "defrag_thold": "-1",
    "no_op_offload": "0",
    "n_cpu_moe": "0",
    "devices": "auto",
    "no_host": "0",
    "use_direct_io": "0",
    "fit_target": "0",
    "fit_min_ctx": "0",
    "lazy_mode": "auto",
    "repack": "1",
}
# Markdown leaves out a default, and for some builds these were the defaults.
_OTHER_DEFAULTS = {"use_mmap": "0", "flash_attn": "auto"}
_LOAD_MODES = {"auto": {}, "mmap": {}, "none": {"use_mmap": "0"}, "dio": {"use_mmap": "0", "use_direct_io": "1"}}
_FULL_ROW = {"n_batch", "n_ubatch", "type_k", "split_mode", "main_gpu"}  # a row with these shows every setting


class Topic(Record, frozen=True):
    """A subject with the two things that its run adds."""

    machine: str
    policy: str
    subject: Subject


class Aliases(Record, frozen=True, forbid_unknown_fields=True):
    """The user's renamings, old name to new, from [aliases]."""

    machine: dict[str, str] = field(default_factory=dict)
    device: dict[str, str] = field(default_factory=dict)
    driver: dict[str, str] = field(default_factory=dict)
    policy: dict[str, str] = field(default_factory=dict)
    model: dict[str, str] = field(default_factory=dict)


class Series(Record, frozen=True, kw_only=True):
    id: str
    machine: str
    device: str | None
    device_id: str | None  # tells a machine's devices apart, whatever their drivers call them
    memory_class: MemoryClass | None = None
    driver: str | None
    backend: str | None = None
    policy: str
    benchmark: str
    model: str | None
    model_id: str | None = None
    model_facts: Model | None = None
    settings: dict[str, str] = field(default_factory=dict)  # only those that are not the usual
    test: str | None
    size_bytes: int | None = None
    unit: str | None
    better: Better = "higher"
    op: str | None = None  # see profiles.py
    calls: float | None = None

    @property
    def measure(self) -> Measure:
        return Measure(self.unit, self.better)

    @property
    def is_software(self) -> bool:
        """Whether its device is one that runs on the CPU, such as lavapipe."""
        return self.memory_class == "software"

    @property
    def is_profiled_op(self) -> bool:
        return self.op is not None and self.benchmark == "profile"

    @property
    def setup(self) -> tuple[str | None, ...]:
        """Equal for the series of one device under one driver and policy."""
        return self.machine, self.device_id, self.driver, self.policy

    @property
    def compared_settings(self) -> frozenset[tuple[str, str]]:
        """Those that two series must agree on to be set against each other."""
        return frozenset(item for item in self.settings.items() if item[0] != "for")

    @property
    def device_name(self) -> str:
        """The device as people say it, or the machine where no device is known."""
        return short_name(self.device) if self.device else self.machine

    @property
    def test_name(self) -> str:
        """The test, with its size if it has one. A run that failed before naming a test has only its benchmark."""
        if self.op:
            return f"{self.op} in {self.test}" if self.test else self.op
        name = self.test or self.benchmark
        return name if self.size_bytes is None else f"{name} {format_bytes(self.size_bytes)}"

    def as_json(self) -> dict[str, Any]:
        """What the public JSON of a change and of a comparison both say of it."""
        where = "machine", "device", "backend", "driver", "policy"
        what = "benchmark", "model", "test", "size_bytes", "settings", "unit", "op", "calls"
        return {name: getattr(self, name) for name in (*where, *what)}


def graph_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """How a model was loaded has no bearing on its ops, and llama-bench's default for that has changed twice."""
    return {name: value for name, value in settings.items() if name not in ("use_mmap", "use_direct_io", "load_mode")}


def differing_settings(a: Series, b: Series) -> list[str]:
    return sorted({name for name, _ in a.compared_settings ^ b.compared_settings})


def derive_series(topics: Sequence[Topic], aliases: Aliases) -> list[Series]:
    """The series of each topic. Pass all of a machine's topics together, oldest first.

    A result with no driver name, backend or setting joins an existing series if exactly one matches.
    """
    found: dict[int, Series] = {}
    machines = [aliases.machine.get(topic.machine, topic.machine) for topic in topics]
    for members in grouped(range(len(topics)), machines.__getitem__).values():
        derived = _series_of_machine(machines[members[0]], [topics[index] for index in members], aliases)
        found.update(zip(members, derived, strict=True))
    return [found[index] for index in range(len(topics))]


def _series_of_machine(machine: str, topics: Sequence[Topic], aliases: Aliases) -> list[Series]:
    devices = _identify_devices([topic.subject.device for topic in topics], aliases)
    models = identify_models([topic.subject.model for topic in topics], aliases.model)
    drafts = [
        _draft(machine, topic, device, model, aliases)
        for topic, device, model in zip(topics, devices, models, strict=True)
    ]
    found: dict[int, Series] = {}
    for members in grouped(range(len(drafts)), lambda index: _identity(drafts[index])).values():
        backends = {drafts[index].backend for index in members} - {None}
        only = backends.pop() if len(backends) == 1 else None
        for same in grouped(members, lambda index, only=only: drafts[index].backend or only).values():
            for part, settings, identifying in _by_settings({index: drafts[index].settings for index in same}):
                backend = drafts[same[0]].backend or only
                series = _merge_drafts([drafts[index] for index in part], backend, settings, identifying)
                found |= dict.fromkeys(part, series)
    return [found[index] for index in range(len(drafts))]


def _identify_devices(devices: Sequence[Device | None], aliases: Aliases) -> list[Device | None]:
    """Give each device an id and a driver. One that lacks them takes those of the only device with its name."""
    named = {
        device: replace(device, name=aliases.device.get(device.name) or SEPARATOR.join(split_names(device.name)))
        for device in set(devices)
        if device
    }
    ids, drivers = defaultdict(set), defaultdict(set)
    for device in named.values():
        ids[device_slug(device.name)].update([device.id] if device.id else [])
        drivers[device.name].update([_driver(device.driver, aliases)] if device.driver else [])

    def identified(device: Device) -> Device:
        slug = device_slug(device.name)
        driver = _driver(device.driver, aliases) if device.driver else _only(drivers[device.name])
        return replace(device, id=device.id or _only(ids[slug]) or slug, driver=driver)

    known = {original: identified(device) for original, device in named.items()}
    return [device and known[device] for device in devices]


def _driver(name: str, aliases: Aliases) -> str:
    shown = name.replace("radv", "RADV")
    return aliases.driver.get(name) or aliases.driver.get(shown, shown)


def _draft(machine: str, topic: Topic, device: Device | None, model: KnownModel | None, aliases: Aliases) -> Series:
    subject = topic.subject
    backend = _backend(subject)
    driver = device and device.driver
    if subject.device and not subject.device.driver and backend not in (None, "Vulkan"):
        driver = None  # drivers are Vulkan's
    return Series(
        id="",
        machine=machine,
        device=device and device.name,
        device_id=device and device.id,
        memory_class=device and device.memory_class,
        driver=driver,
        backend=backend,
        policy=aliases.policy.get(topic.policy, topic.policy),
        benchmark=subject.benchmark,
        model=model and model.name,
        model_id=model and model.id,
        model_facts=model and model.facts,
        settings=_settings(subject, device),
        test=subject.test and re.sub(r" ?@ ?d ?(?=\d+$)", " @ d", re.sub(r"\b(pp|tg) (?=\d)", r"\1", subject.test)),
        size_bytes=subject.size_bytes,
        unit=subject.unit,
        better=subject.better,
        op=subject.op,
        calls=subject.calls,
    )


def _settings(subject: Subject, device: Device | None) -> dict[str, str]:
    if subject.op:
        return graph_settings(subject.settings)
    # llama.cpp's automatic way to load a model maps the file, except on an integrated GPU.
    avoids_mmap = device and device.memory_class == "uma" and subject.settings.get("load_mode") == "auto"
    return subject.settings | {"load_mode": "none"} if avoids_mmap else subject.settings


def _backend(subject: Subject) -> str | None:
    """llama-bench lists every backend that was compiled in, helpers too."""
    listed = subject.backend.split(",") if subject.backend else []
    chosen = [name for name in listed if subject.settings.get("devices", "").startswith(name)]
    gpus = chosen or [name for name in listed if name not in ("CPU", "BLAS", "RPC")]
    return ",".join(sorted(gpus)).replace("MTL", "Metal") or ("CPU" if listed else None)


def _identity(draft: Series) -> Hashable:
    """What all subjects of one series agree on, besides their backend and settings. Series ids rest on this order."""
    where = draft.machine, draft.device_id, draft.driver, draft.policy
    what = draft.benchmark, draft.model_id, draft.test, draft.size_bytes, draft.unit, draft.better
    return (*where, *what, draft.op, draft.calls) if draft.op else (*where, *what)


def _by_settings(stated: dict[int, dict[str, str]]) -> list[tuple[list[int], dict[str, str], dict[str, str]]]:
    """Group members by their settings. Each group comes with the settings to show, and those that its id rests on."""
    fixed, optional = {}, {}
    for index, settings in stated.items():
        fixed[index], optional[index] = _split_settings(settings)
    for name, value in _OTHER_DEFAULTS.items():
        # A table that says nothing of it joins the rows that differ from it in nothing else.
        stating = [_unusual(settings) for settings in fixed.values() if settings.get(name) == value]
        for index, settings in fixed.items():
            if stating and name not in settings and _unusual(settings | {name: value}) in stating:
                fixed[index] = settings | {name: value}

    parts = []
    for members in grouped(list(stated), lambda index: frozenset(_unusual(fixed[index]).items())).values():
        base = _unusual(fixed[members[0]])
        values: dict[str, list[str]] = defaultdict(list)
        for name, value in dict.fromkeys(item for index in members for item in optional[index].items()):
            values[name].append(value)
        varying = {name: seen for name, seen in values.items() if len(seen) > 1}
        by_value = grouped(members, lambda i, t=varying: tuple(optional[i].get(name, t[name][0]) for name in t))
        for part in by_value.values():
            own = {name: optional[part[0]].get(name, seen[0]) for name, seen in varying.items()}
            # The first value seen stays out of the id, so that a series keeps its id when a second appears.
            parts.append((part, base | own, base | {n: value for n, value in own.items() if value != varying[n][0]}))
    return parts


def _split_settings(settings: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The settings that always count, and those that count only where they are seen to differ.

    The second kind has no default to go by: threads, a GPU's number, and the new fields of a release or a fork.
    """
    if (mode := settings.get("load_mode", "")) in _LOAD_MODES:
        settings = {"use_mmap": "1"} | settings | _LOAD_MODES[mode]
        del settings["load_mode"]
    layers = settings.get("n_gpu_layers", "")
    if layers == "-1" or (layers.isdecimal() and int(layers) >= 99):
        settings = settings | {"n_gpu_layers": "all"}
    complete = settings.keys() >= _FULL_ROW
    fixed, optional = {}, {}
    for name, value in settings.items():
        one_gpu = name == "devices" and re.fullmatch(r"[A-Za-z]+\d+", value)
        new = complete and name not in USUAL_SETTINGS and name not in ("load_mode", "for")
        (optional if name == "n_threads" or one_gpu or new else fixed)[name] = value
    return fixed, optional


def _unusual(settings: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if USUAL_SETTINGS.get(name) != value}


def _merge_drafts(
    drafts: list[Series], backend: str | None, settings: dict[str, str], identifying: dict[str, str]
) -> Series:
    newest = drafts[-1]
    memory_class = next((draft.memory_class for draft in reversed(drafts) if draft.memory_class), None)
    identity = digest([_identity(newest), backend, identifying])[:12]
    return replace(newest, id=identity, backend=backend, settings=settings, memory_class=memory_class)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _only(values: set[str]) -> str | None:
    return next(iter(values)) if len(values) == 1 else None
