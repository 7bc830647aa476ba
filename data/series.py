"""The one rule that decides which subjects are the same series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import field

from .hardware import Device, MemoryClass
from .record import Record, digest
from .runs import Better, Model, Subject

# Settings with these values are left out of a series, so a format or an era that lacks the field still matches.
USUAL_SETTINGS = {
    "n_gpu_layers": "all", "n_batch": "2048", "n_ubatch": "512", "type_k": "f16", "type_v": "f16", "flash_attn": "0",
    "use_mmap": "1", "split_mode": "layer", "main_gpu": "0", "no_kv_offload": "0", "tensor_split": "0.00",
    "embeddings": "0", "cpu_mask": "0x0", "cpu_strict": "0", "poll": "50", "tensor_buft_overrides": "none",
    "defrag_thold": "-1", "no_op_offload": "0", "n_cpu_moe": "0", "devices": "auto", "no_host": "0",
    "use_direct_io": "0", "fit_target": "0", "fit_min_ctx": "0", "lazy_mode": "auto", "repack": "1",
}  # fmt: skip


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


def derive_series(topics: Sequence[Topic], aliases: Aliases) -> list[Series]:
    """The series of each topic. Pass all of a machine's topics together, oldest first."""
    fingerprinted: dict[tuple[str, str], set[str]] = defaultdict(set)
    for topic in topics:
        if (device := topic.subject.device) and device.id:
            fingerprinted[machine_of(topic, aliases), device_slug(_device_name(device, aliases))].add(device.id)

    identities = [_identity(topic, aliases, fingerprinted) for topic in topics]
    groups: dict[str, list[int]] = defaultdict(list)
    for index, identity in enumerate(identities):
        groups[digest(identity)].append(index)

    found: dict[int, Series] = {}
    for members in groups.values():
        # What only some formats record splits a series only where it is seen to differ.
        details = [_details(topics[index].subject) for index in members]
        telling = [name for name in details[0] if len({d[name] for d in details} - {None}) > 1]
        parts: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        for index, detail in zip(members, details, strict=True):
            parts[tuple(detail[name] for name in telling)].append(index)
        for values, part in parts.items():
            newest = part[-1]
            series = _series(topics[newest], identities[newest], dict(zip(telling, values, strict=True)), aliases)
            found |= dict.fromkeys(part, series)
    return [found[index] for index in range(len(topics))]


def machine_of(topic: Topic, aliases: Aliases) -> str:
    return aliases.machine.get(topic.machine, topic.machine)


def device_slug(name: str) -> str:
    """A GPU's name without what drivers add to it."""
    bare = re.sub(r"\((radv|llvm|tm|r)\b[^)]*\)|\b(amd|nvidia|intel|graphics|series)\b", " ", name.lower())
    return "-".join(re.findall(r"\w+", bare)) or name


def _device_name(device: Device, aliases: Aliases) -> str:
    return aliases.device.get(device.name, device.name)


def _identity(topic: Topic, aliases: Aliases, fingerprinted: dict[tuple[str, str], set[str]]) -> dict[str, Any]:
    subject, machine = topic.subject, machine_of(topic, aliases)
    device_id = driver = None
    if device := subject.device:
        slug = device_slug(_device_name(device, aliases))
        namesakes = fingerprinted.get((machine, slug), set())
        device_id = device.id or (next(iter(namesakes)) if len(namesakes) == 1 else slug)
        driver = device.driver and aliases.driver.get(device.driver, device.driver.replace("radv", "RADV"))
    return {
        "machine": machine,
        "device_id": device_id,
        "driver": driver,
        "backend": subject.backend and subject.backend.split(",")[0],
        "policy": aliases.policy.get(topic.policy, topic.policy),
        "benchmark": subject.benchmark,
        "model_id": subject.model and _model_id(subject.model),
        "settings": _unusual(subject.settings),
        "test": subject.test and re.sub(r"^(pp|tg) ", r"\1", subject.test),
        "size_bytes": subject.size_bytes,
        "unit": subject.unit,
        "better": subject.better,
    }


def _model_id(model: Model) -> str | None:
    """Size and parameters as Markdown rounds them: labels change between builds, and two models can share one."""
    if model.size_bytes is None or model.parameters is None:
        return model.digest or model.file or model.label
    size = f"{model.size_bytes / 2**30:.2f} GiB" if model.size_bytes >= 2**30 else f"{model.size_bytes / 2**20:.2f} MiB"
    count = f"{model.parameters / 1e9:.2f} B" if model.parameters >= 1e9 else f"{model.parameters / 1e6:.2f} M"
    return f"{size}, {count}"


def _unusual(settings: dict[str, str]) -> dict[str, str]:
    layers = settings.get("n_gpu_layers", "")
    if layers == "-1" or (layers.isdecimal() and int(layers) >= 99):
        settings = settings | {"n_gpu_layers": "all"}
    return {
        name: value for name, value in settings.items() if USUAL_SETTINGS.get(name) != value and name != "n_threads"
    }


def _details(subject: Subject) -> dict[str, str | None]:
    model = subject.model or Model()
    return {
        "digest": model.digest,
        "file": None if model.digest else model.file,
        "n_threads": subject.settings.get("n_threads"),
    }


def _series(topic: Topic, identity: dict[str, Any], details: dict[str, str | None], aliases: Aliases) -> Series:
    device, model = topic.subject.device, topic.subject.model
    identity = dict(identity)
    if threads := details.get("n_threads"):
        identity["settings"] = identity["settings"] | {"n_threads": threads}
    if which := details.get("digest") or details.get("file"):
        identity["model_id"] = f"{identity['model_id']}, {which}"
    label = model and (model.label or model.file)
    return Series(
        id=digest(identity)[:12],
        device=device and _device_name(device, aliases),
        memory_class=device and device.memory_class,
        model=label and aliases.model.get(label, label),
        model_facts=model,
        **identity,
    )
