"""Correct an import after the fact. The input is not kept, so the stored runs themselves are changed."""

from collections.abc import Collection
from itertools import combinations
from typing import Any

from msgspec.structs import replace

from ..analysis.memory.policies import all_policies
from ..collectors.backends.vulkan import named_device
from ..collectors.readers.options import Options
from ..collectors.readers.runs.assemble import with_model_option
from ..collectors.readers.runs.assignment import Assigner
from ..data.errors import VkwatchError
from ..data.model.devices import split_names
from ..data.model.hardware import Device
from ..data.model.runs import Policy, Run, Subject
from ..data.store.database import Store
from ..data.store.imports import find_import, imported_runs, rewrite_import
from .measure.policies import custom_policies


def correct_import(store: Store, id: str, options: Options) -> int:
    """Apply the options, and count the runs that changed.

    An option replaces what all the runs agree on. Where they differ, it fills in only for those that name none.
    """
    with store.transaction():
        earlier, runs = find_import(store, id).options, imported_runs(store, id)
        corrected = _corrected(runs, options, earlier)
        changed = sum(new != old for new, old in zip(corrected, runs, strict=True))
        if not changed:
            raise VkwatchError(f"That changes nothing in import {id}. An option replaces only what all its runs share.")
        rewrite_import(store, id, corrected, earlier | options.given())
        return changed


def _corrected(runs: list[Run], options: Options, earlier: dict[str, Any]) -> list[Run]:
    builds = {replace(run.build, label=None) for run in runs}
    one_build = all(one.is_same(other) for one, other in combinations(builds, 2))
    assigner = Assigner(options, all_policies(custom_policies()), corrects_build=one_build)
    labels = {run.build.label for run in runs if run.build.label}
    one_policy = len({run.policy.name for run in runs}) == 1
    subjects = [m.subject for run in runs for m in run.measurements]
    shared = {
        "device": len({subject.device and subject.device.name for subject in subjects}) == 1,
        "driver": len({subject.device and subject.device.driver for subject in subjects}) == 1,
        "model": len({subject.model for subject in subjects}) == 1,
    }
    replacing = [name for name, is_shared in shared.items() if is_shared]
    corrected = []
    for run in runs:
        build, policy = run.build, run.policy
        if options.build and build.label == earlier.get("build"):
            build = replace(build, label=None)  # it was the user's own word, which is now taken back
        if options.policy and (one_policy or policy == Policy()):
            policy = assigner.policy_named(options.policy)
        new = assigner.reassign(build, policy, labels)
        measurements = (
            replace(m, subject=_subject(m.subject, options, new.driver, replacing)) for m in run.measurements
        )
        corrected.append(
            replace(
                run,
                machine=options.machine or run.machine,
                build=new.build,
                policy=new.policy,
                measurements=tuple(measurements),
                note=run.note if new.build.label == run.build.label else None,
            )
        )
    if unused := [key for key in options.labels if key not in assigner.mapped]:
        found = ", ".join(map(repr, sorted(labels))) or "none"
        raise VkwatchError(f"--map: no one label matches {unused[0]!r}. The labels are: {found}.")
    return corrected


def _subject(subject: Subject, options: Options, mapped_driver: str | None, replacing: Collection[str]) -> Subject:
    device, model = subject.device, subject.model
    if options.device and (device is None or "device" in replacing):
        device = _device(device, options.device)
    if options.driver or mapped_driver:
        if device is None:
            raise VkwatchError("A driver belongs to a device, and this import names none. Add --device.")
        if mapped_driver or device.driver is None or "driver" in replacing:
            device = replace(device, driver=mapped_driver or options.driver)
    if options.model:
        if model and "model" in replacing:  # what a table says of its model is kept, and only a bare name gives way
            model = replace(model, file=None) if model.size_bytes else None
        model = with_model_option(model, options.model)
    return replace(subject, device=device, model=model)


def _device(device: Device | None, wanted: str) -> Device:
    """One of several that were listed, or else another altogether."""
    names = [name for name in split_names(device.name) if wanted.lower() in name.lower()] if device else []
    if device and names:
        return replace(device, name=names[0])
    named = named_device(wanted)
    return replace(named, driver=named.driver or (device and device.driver))
