"""Diagnose a machine's devices: where each policy puts buffers, and what will make llama.cpp slow."""

from collections.abc import Sequence
from typing import NamedTuple

from ...data.model.hardware import Gpu
from .device_checks import check_device
from .findings import Finding, Question
from .placement import SizeRange, size_ranges
from .switch_checks import check_switches


class Diagnosis(NamedTuple):
    gpu: Gpu
    size_ranges: dict[str, list[SizeRange]]  # by policy
    findings: list[Finding]  # warnings first


def diagnose(gpus: Sequence[Gpu], question: Question | None = None) -> list[Diagnosis]:
    """One for each of a machine's devices."""
    asked, diagnoses = question or Question(), []
    for gpu in gpus:
        ranges = {name: size_ranges(gpu, policy, asked.build) for name, policy in asked.policies.items()}
        findings = [*check_device(gpu, gpus, asked), *check_switches(gpu, asked)]
        diagnoses.append(Diagnosis(gpu, ranges, sorted(findings, key=lambda finding: finding.severity == "note")))
    return diagnoses
