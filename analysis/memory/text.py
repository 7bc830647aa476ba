"""A diagnosis as tables, Markdown and JSON."""

from collections.abc import Sequence
from typing import Any

from ...data.model.hardware import Gpu
from ...data.text import format_bytes, markdown_table, markdown_text
from .doctor import Diagnosis
from .eras import possible_eras
from .findings import Question
from .flags import flag_names
from .placement import Landing, SizeRange, outcomes
from .switches import support

MEMORY_HEADER = ("Heap", "Size", "Kind", "Memory types")
PLACEMENT_HEADER = ("Policy", "Buffer size", "Type", "Heap", "Flags", "Builds")
LEGEND = "DL device-local, HV host-visible, HC host-coherent, CA host-cached. * holds for a buffer of {size}."

_CLASSES = {
    "uma": "memory shared with the CPU",
    "full_bar": "the CPU sees all of VRAM",
    "small_bar": "the CPU sees part of VRAM",
    "no_bar": "the CPU sees none of VRAM",
    "software": "runs on the CPU",
}


def rules_line(question: Question) -> str:
    if question.build is None:
        return "By the rules of the newest known build, and of earlier ones where they differ."
    if len(possible_eras(question.build)) > 1:
        return f"By the rules of {question.build.name}. Its era is not known, so every possible outcome is shown."
    return f"By the rules of {question.build.name}."


def device_title(gpu: Gpu) -> str:
    return f"Device {gpu.index}: {gpu.name or 'unnamed'}"


def device_line(gpu: Gpu) -> str:
    driver = " ".join(filter(None, (gpu.driver, gpu.driver_version))) if gpu.driver else "not given"
    return f"Memory class {gpu.memory_class} ({_CLASSES[gpu.memory_class]}). Driver: {driver}."


def memory_rows(gpu: Gpu) -> list[tuple[object, ...]]:
    """Of the types that have the same flags on one heap, ggml only ever picks the first."""
    rows = []
    for index, heap in enumerate(gpu.heaps):
        first = {memory.flags: i for i, memory in reversed(list(enumerate(gpu.types))) if memory.heap == index}
        types = ", ".join(f"{i} {flag_names(gpu.types[i].flags)}" for i in sorted(first.values()))
        rows.append((index, format_bytes(heap.size), "device" if heap.device_local else "host", types))
    return rows


def placement_rows(diagnosis: Diagnosis, buffer_size: int) -> list[tuple[object, ...]]:
    return [
        (name, _range_text(sizes, buffer_size), *_place(outcome.landing), outcome.builds)
        for name, ranges in diagnosis.size_ranges.items()
        for sizes in ranges
        for outcome in sizes.outcomes
    ]


def doctor_markdown(diagnoses: Sequence[Diagnosis], question: Question, machine: str | None = None) -> str:
    """A block for a bug report."""
    rules = rules_line(question)
    parts = ["### vkwatch doctor", markdown_text(f"{machine}. {rules}" if machine else rules)]
    for diagnosis in diagnoses:
        rows = placement_rows(diagnosis, question.buffer_size)
        header = PLACEMENT_HEADER if any(builds for *_, builds in rows) else PLACEMENT_HEADER[:-1]
        parts += [
            f"#### {markdown_text(device_title(diagnosis.gpu))}",
            markdown_text(device_line(diagnosis.gpu)),
            markdown_table(MEMORY_HEADER, memory_rows(diagnosis.gpu)),
            markdown_table(header, [row[: len(header)] for row in rows]),
            "\n".join(f"- **{f.severity.title()}:** {markdown_text(f.sentence)}" for f in diagnosis.findings),
        ]
    parts.append(markdown_text(LEGEND.format(size=format_bytes(question.buffer_size))))
    return "\n\n".join(part for part in parts if part)


def diagnosis_json(diagnosis: Diagnosis, question: Question) -> dict[str, Any]:
    gpu = diagnosis.gpu
    policies = {}
    for name, policy in question.policies.items():
        found = outcomes(gpu, policy, question.buffer_size, question.build)
        policies[name] = _landing_json(found[-1].landing) | {
            "supported": support(policy, question.build),
            "variables": policy.variables,
            "outcomes": [_landing_json(outcome.landing) | {"builds": outcome.builds} for outcome in found],
        }
    fields = ("driver", "memory_class", "index", "id", "kind", "driver_version", "heaps", "types")
    return {
        "name": gpu.name or None,
        **{field: getattr(gpu, field) for field in fields},
        "buffer_size": question.buffer_size,
        "policies": policies,
        "warnings": [finding.sentence for finding in diagnosis.findings if finding.severity == "warning"],
        "findings": [finding._asdict() for finding in diagnosis.findings],
    }


def _range_text(sizes: SizeRange, buffer_size: int) -> str:
    start = f"{format_bytes(sizes.start)} to" if sizes.start else "up to"
    return f"{start} {format_bytes(sizes.end)}{' *' if sizes.start < buffer_size <= sizes.end else ''}"


def _place(found: Landing | None) -> tuple[object, ...]:
    return (found.memory_type, found.heap, flag_names(found.granted)) if found else (None, None, "fails")


def _landing_json(found: Landing | None) -> dict[str, Any]:
    names = ("memory_type", "heap", "flags")
    return dict(zip(names, _place(found), strict=True)) if found else dict.fromkeys(names)
