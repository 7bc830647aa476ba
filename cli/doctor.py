import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from ..analysis.memory import text
from ..analysis.memory.doctor import Diagnosis, diagnose
from ..analysis.memory.findings import Question
from ..analysis.memory.policies import all_policies
from ..collectors.models.model_file import parts_of
from ..data.errors import VkwatchError
from ..data.model.hardware import Gpu
from ..data.model.runs import Build
from ..data.store.database import Store
from ..data.store.queries import list_builds
from ..data.text import format_bytes, parse_bytes
from ..jobs.measure.policies import custom_policies
from .options import common
from .options.common import print_json, print_table, print_text, say


def command(
    vulkaninfo: Annotated[
        Path | None, Option(help="Saved output of vulkaninfo, or - for standard input, instead of this machine.")
    ] = None,
    buffer_size: Annotated[str, Option(help="The size of the buffer to place.")] = "64MiB",
    build: Annotated[
        str | None, Option(help="Use this build's rules: b4678, a hash or a label. Default: newest.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", "--model-size", help="A GGUF file or a size, to check for room.")
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print a block for a bug report.")] = False,
    json: common.Json = False,
    db: common.Db = None,
) -> None:
    """Show each device's memory, where each policy puts a buffer, and what will make llama.cpp slow."""
    machine, variables = None, {}
    if vulkaninfo:
        gpus = _read(vulkaninfo)
    else:
        from ..collectors.machine.fingerprint import list_gpus, take_fingerprint
        from ..jobs.measure.machine import Machine

        here = Machine(lambda text: None, Store(db))
        fingerprint = take_fingerprint()
        gpus, variables = fingerprint.gpus or list_gpus(), fingerprint.variables
        hardware = f"{fingerprint.cpu}, {fingerprint.cores} cores, {format_bytes(fingerprint.memory_bytes)}"
        machine = f"{here.name}: {hardware}; {fingerprint.os}, kernel {fingerprint.kernel}"
    policies, model_bytes = all_policies(custom_policies()), _model_bytes(model) if model else None
    question = Question(policies, parse_bytes(buffer_size), _build(build, Store(db)), model_bytes, variables)
    diagnoses = diagnose(gpus, question)
    if json:
        print_json([text.diagnosis_json(diagnosis, question) for diagnosis in diagnoses])
    elif markdown:
        print_text(text.doctor_markdown(diagnoses, question, machine))
    else:
        _print(diagnoses, question, machine)


def _read(path: Path) -> Sequence[Gpu]:
    from ..collectors.readers.vulkaninfo import MAX_BYTES, read_vulkaninfo

    piped = str(path) == "-"
    with sys.stdin.buffer if piped else path.open("rb") as file:
        try:
            dump = read_vulkaninfo(file.read(MAX_BYTES + 1))
        except VkwatchError as error:
            raise VkwatchError(f"{'standard input' if piped else path}: {error}") from error
    for reason in dump.skipped:
        say(f"Skipped {reason}.")
    return dump.gpus


def _build(name: str | None, store: Store) -> Build | None:
    """The rules go by a build's number or date. For a hash or a label, the store may know them."""
    if name is None or name in ("newest", "latest"):
        return None
    stored = list_builds(store, name) if store.path.exists() else []
    if len(stored) == 1:
        return stored[0].build
    from ..collectors.readers.options import parse_build

    return parse_build(name)


def _model_bytes(model: str) -> int:
    path = Path(model).expanduser()
    if path.is_file():
        return sum(part.stat().st_size for part in parts_of(path) if part.exists())
    if re.fullmatch(r"[\d.]+ ?[bB]", model):
        raise VkwatchError(f"{model} reads like a count of parameters. Give the file, or its size, such as 4.5GiB.")
    try:
        return parse_bytes(model)
    except VkwatchError:
        raise VkwatchError(f"{model} is neither a file nor a size such as 4.5GiB.") from None


def _print(diagnoses: Sequence[Diagnosis], question: Question, machine: str | None) -> None:
    if machine:
        print_text(f"Machine {machine}")
    print_text(text.rules_line(question))
    for diagnosis in diagnoses:
        print_text(f"\n{text.device_title(diagnosis.gpu)}\n{text.device_line(diagnosis.gpu)}\n")
        print_table(text.MEMORY_HEADER, text.memory_rows(diagnosis.gpu))
        print_text()
        print_table(text.PLACEMENT_HEADER, text.placement_rows(diagnosis, question.buffer_size))
        for finding in diagnosis.findings:
            print_text(f"\n{finding.severity.title()}: {finding.text}\n  Fix: {finding.fix}")
    print_text("\n" + text.LEGEND.format(size=format_bytes(question.buffer_size)))
