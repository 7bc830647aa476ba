"""The settings on a logged command line, and which combination of a sweep was running when its process failed."""

import math
import re
from collections.abc import Sequence
from itertools import chain

from ..llama_bench import base_name, setting_text
from ..rows import Row
from ..scan.captions import is_command

UNKNOWN = "unknown"
# In the order of llama-bench's loops, the outermost first.
_FLAGS = {
    "n_gpu_layers": "-ngl|--n-gpu-layers|--gpu-layers",
    "n_cpu_moe": "-ncmoe|--n-cpu-moe",
    "split_mode": "-sm|--split-mode",
    "use_mmap": "-mmp|--mmap",
    "n_batch": "-b|--batch-size",
    "n_ubatch": "-ub|--ubatch-size",
    "type_k": "-ctk|--cache-type-k",
    "type_v": "-ctv|--cache-type-v",
    "no_kv_offload": "-nkvo|--no-kv-offload",
    "flash_attn": "-fa|--flash-attn",
}
_COMMAND_START = re.compile(r"(?<![^\s$>])(?:[A-Z][A-Z_\d]+=|[^\s$#>]{0,200}llama-[\w-]+(?:\.exe)?[\"']?(?:\s+-|\s*$))")
# These choose the tests, the repetitions, the output or a prompt, or are read elsewhere.
_NO_BEARING = re.compile(
    r"(?:-[pndrfvosm]|-pg|-oe|--n-(?:prompt|gen|depth|predict)"
    r"|--(?:model|repetitions|output\S*|progress|verbose|delay|prompt|file|seed|port|host))(?:[ =]|$)|GGML_VK_"
)


def find_command(lines: Sequence[str]) -> str:
    """The last command among these lines, with those that continue it."""
    start = max((index for index, line in enumerate(lines) if is_command(line)), default=len(lines))
    command = ""
    for line in lines[start : start + 50]:
        command += " " + line[:4000].rstrip().rstrip("\\^`")
        if not line.rstrip().endswith(("\\", "^", "`")):
            break
    return "" if "test-backend-ops" in command else command


def stated_settings(command: str) -> dict[str, list[str]]:
    """Each setting's values. llama-bench runs all their combinations, and the other programs take the last."""
    stated = {}
    for name, flags in _FLAGS.items():
        values = [setting_text(name, value) or UNKNOWN for value in _values(flags, command)]
        if values:
            stated[name] = values if "llama-bench" in command else values[-1:]
    return stated


def command_choices(command: str) -> list[str]:
    """The variables, program and flags of a command that could change a speed, without the prompt and redirections."""
    start = _COMMAND_START.search(command)
    text = re.split(r" \d?[|>]| &>| #|;", command[start.start() :] if start else "")[0]
    phrases = re.findall(r"--?[a-zA-Z][\w-]*(?:[ =]+(?!-[-a-zA-Z])\S+)?|\S+", re.sub("[\"'`]", "", text))
    return [phrase.removeprefix("./") for phrase in phrases if not _NO_BEARING.match(phrase)]


def stated_models(command: str) -> list[str]:
    """The names of the model files on a command line, in order."""
    lists = re.findall(r"\s(?:-m|--model)[ =]+[\"']?([^\s\"']+)", command)
    return [name for paths in lists for path in paths.split(",") if (name := base_name(path[-400:]))]


def model_at_failure(command: str, rows: Sequence[Row]) -> str | None:
    """The file of the next of several models, if the rows show that the one before it had finished."""
    models, tests = stated_models(command), _tests_for_each_combination(command, rows)
    values = stated_settings(command).values()
    if len(models) < 2 or not tests or any(map(_is_range, chain.from_iterable(values))):
        return None
    finished, begun = divmod(len(rows), tests * math.prod(map(len, values)))
    return models[finished] if finished < len(models) and not begun else None


def settings_at_failure(command: str, rows: Sequence[Row]) -> dict[str, str]:
    """Those that differ from the last row's, or that no row shows. A sweep may have moved on since that row."""
    stated = stated_settings(command)
    if not stated:
        return dict.fromkeys(_may_have_moved(rows), UNKNOWN)
    tests = _tests_for_each_combination(command, rows)
    combination = len(rows) // tests if tests else None
    settings = {}
    for name, values in reversed(stated.items()):
        if len(values) == 1 and not _is_range(values[0]):
            settings |= {} if rows and name in rows[-1].subject.settings else {name: values[0]}
        elif combination is None or any(map(_is_range, values)):
            settings[name], combination = UNKNOWN, None
        else:
            combination, place = divmod(combination, len(values))
            settings[name] = values[place]
    return settings


def _tests_for_each_combination(command: str, rows: Sequence[Row]) -> int | None:
    prompts, generations, depths = (
        _values(flags, command) or [default]
        for flags, default in (("-p|--n-prompt", "512"), ("-n|--n-gen", "128"), ("-d|--n-depth", "0"))
    )
    if not rows:
        return 1
    if any(map(_is_range, (*prompts, *generations, *depths))) or any(row.subject.op for row in rows):
        return None
    tests = sum(count != "0" for count in (*prompts, *generations)) + len(re.findall(r"\s-pg\s", command))
    return tests * len(depths) * (len(_values("-t|--threads", command)) or 1)


def _may_have_moved(rows: Sequence[Row]) -> list[str]:
    """With no command to go by: after a combination's last test, whatever could have been swept is unknown."""
    if not rows:
        return []
    last = rows[-1].subject
    own = [row.subject.test for row in rows if row.subject.settings == last.settings]
    first = [row.subject.test for row in rows if row.subject.settings == rows[0].subject.settings]
    if len(own) < len(first) or (len(own) == len(rows) and not re.fullmatch(r"tg\d+", last.test or "")):
        return []
    varying = [name for name in last.settings if len({row.subject.settings.get(name) for row in rows}) > 1]
    # Markdown shows a batch size only if it was given, and these are what people sweep.
    shown = [name for name in ("n_batch", "n_ubatch") if name in last.settings and "split_mode" not in last.settings]
    return varying or shown


def _values(flags: str, command: str) -> list[str]:
    found = re.findall(rf"\s(?:{flags})[ =]+[\"']?(-?\d[\d,*+-]*|[a-z][\w,]*)", command)
    return [value for listed in found for value in listed.split(",") if value]


def _is_range(value: str) -> bool:
    return re.match(r"\d+-", value) is not None
