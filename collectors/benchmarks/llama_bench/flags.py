"""llama-bench's command line, for a workload and a build of any age."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple

from msgspec.structs import replace

from ....data.errors import VkwatchError
from ....data.model.flags import FLAGS, NAMES_BY_SPELLING, SETTING_FLAGS, TEST_FLAGS
from ....data.model.test_names import Tokens, parse_test
from ...readers.llama_bench import setting_text
from ..trial import Unsupported
from ..workload import Workload

MOST_COMBINATIONS = 10_000

_ALWAYS = {"-p", "-n", "-r"}
_OLD_LOADING = {"use_mmap", "use_direct_io"}  # load_mode replaces these
_LOADING = {"load_mode", *_OLD_LOADING}
_LOAD_MODES = {"mmap": ("1", "0"), "none": ("0", "0"), "dio": ("0", "1")}  # as -mmp and -dio
# Every build reads 0 and 1. Those that have no auto read any word as 0.
_FLASH_ATTENTION = {"auto": "auto", "-1": "auto"}
_FLASH_ATTENTION |= dict.fromkeys(("1", "on", "true", "enabled"), "1")
_FLASH_ATTENTION |= dict.fromkeys(("0", "off", "false", "disabled"), "0")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})(?:([+*])(\d{1,9}))?")


class Request(NamedTuple):
    """A workload in llama-bench's terms: each flag's values, and the words that vkwatch only passes on."""

    values: dict[str, list[str]]
    others: list[str]

    def combinations(self) -> Iterator[tuple[str, dict[str, str]]]:
        """The test and the settings of each row that it asks for."""
        values = defaultdict(list, self.values)
        sizes = [(p, "0") for p in values["n_prompt"]] + [("0", n) for n in values["n_gen"]]
        sizes += [tuple(pair.split(",")) for pair in values["pg"]]
        depths = values["n_depth"] or ["0"]
        tests = [name for depth in depths for p, n in sizes if (name := Tokens(int(p), int(n), int(depth)).name)]
        names = [name for name in self.values if name in SETTING_FLAGS]
        for *chosen, test in product(*(values[name] for name in names), tests):
            yield test, {name: _as_printed(name, value) for name, value in zip(names, chosen, strict=True)}


def split_arguments(arguments: tuple[str, ...]) -> Request:
    values, others, words = defaultdict(list), [], iter(arguments)
    for word in words:
        if word in ("-o", "--output"):
            raise VkwatchError("vkwatch chooses llama-bench's output format. `vkwatch export` writes others.")
        if (name := NAMES_BY_SPELLING.get(word)) is None:
            others.append(word)
        elif (text := next(words, None)) is None:
            raise VkwatchError(f"llama-bench's {word} needs a value.")
        else:
            values[name] += [text] if name == "pg" else [v for part in text.split(",") for v in _expanded(part)]
    for name in values.keys() & TEST_FLAGS:
        if not all(re.fullmatch(r"\d{1,9},\d{1,9}" if name == "pg" else r"\d{1,9}", value) for value in values[name]):
            raise VkwatchError(f"llama-bench's {FLAGS[name].short} takes numbers of tokens, not {values[name][-1]}.")
    return Request(dict(values), others)


def names_tests(workload: Workload) -> bool:
    return bool(workload.tests or split_arguments(workload.arguments).values.keys() & {"n_prompt", "n_gen", "pg"})


def with_tests(workload: Workload, tests: Iterable[str]) -> Workload:
    """The workload with these tests in place of all that it names, by option or by flag."""
    values, words = split_arguments(workload.arguments)
    for name in [name for name in values if name not in TEST_FLAGS]:
        words += [FLAGS[name].short, ",".join(values[name])]
    return replace(workload, tests=tuple(dict.fromkeys(tests)), arguments=tuple(words))


def request_of(workload: Workload) -> Request:
    """Flags that are passed through act as they do on llama-bench itself, but on top of any named tests."""
    values, others = split_arguments(workload.arguments)
    for test in workload.tests:
        if not (tokens := parse_test(test)):
            raise VkwatchError(f"{test} is not a test of llama-bench. Write pp512, tg128, pp512+tg128 or tg128@d4096.")
        prompt, generated, depth = tokens
        if prompt and generated:
            values.setdefault("pg", []).append(f"{prompt},{generated}")
        else:
            values.setdefault("n_prompt" if prompt else "n_gen", []).append(str(prompt or generated))
        if depth or any("@" in other for other in workload.tests):
            values.setdefault("n_depth", []).append(str(depth))
    prompt, generated = (0, 0) if workload.tests else workload.default_tokens
    repetitions = str(workload.repetitions or (2 if workload.quick else 5))
    values = {"n_prompt": [str(prompt)], "n_gen": [str(generated)], "repetitions": [repetitions]} | values
    if unknown := workload.settings.keys() - SETTING_FLAGS:
        raise VkwatchError(f"llama-bench has no setting {min(unknown)}. It has {', '.join(SETTING_FLAGS)}.")
    values |= {name: [value] for name, value in workload.settings.items()}
    for index, word in enumerate(values.get("flash_attn", ())):
        if word.lower() not in _FLASH_ATTENTION:
            raise VkwatchError(f"llama-bench's -fa takes 0, 1, on, off or auto, not {word}.")
        values["flash_attn"][index] = _FLASH_ATTENTION[word.lower()]
    request = Request({name: list(dict.fromkeys(listed)) for name, listed in values.items()}, others)
    count = len(list(islice(request.combinations(), MOST_COMBINATIONS + 1)))
    if not 0 < count <= MOST_COMBINATIONS:
        raise VkwatchError(f"These flags ask for {f'more than {MOST_COMBINATIONS:,}' if count else 'no'} tests.")
    return request


def known_flags(usage: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", usage))


def has_auto_flash_attention(usage: str) -> bool:
    return bool(re.search(r"--flash-attn\b.*\bauto\b", usage))


def translated(request: Request, usage: str) -> Request:
    """The request with the loading flags that this build has: -lm took the place of -mmp and -dio."""
    known, values = known_flags(usage), dict(request.values)
    if "-mmp" in known and "-lm" not in known and (modes := values.pop("load_mode", None)):
        wanted = {_LOAD_MODES.get(mode, ("", "")) for mode in modes}
        mmap, direct = (list(dict.fromkeys(column)) for column in zip(*sorted(wanted), strict=True))
        if "" in mmap or len(mmap) * len(direct) != len(wanted):
            raise Unsupported(f"This build's llama-bench has no -lm, and no other way to ask for {','.join(modes)}.")
        values |= {"use_mmap": mmap} | ({"use_direct_io": direct} if "-dio" in known or "1" in direct else {})
    elif "-lm" in known and "-mmp" not in known and values.keys() & _OLD_LOADING:
        pairs = product(values.pop("use_mmap", ["1"]), values.pop("use_direct_io", ["0"]))
        modes = ("dio" if direct != "0" else "mmap" if mmap != "0" else "none" for mmap, direct in pairs)
        values["load_mode"] = list(dict.fromkeys(modes))
    return request._replace(values=values)


def flags_for(request: Request, usage: str) -> list[str]:
    """`usage` is this build's --help. Giving a flag twice would add a value, so what the user set is not pinned."""
    known, request = known_flags(usage), translated(request, usage)
    if "auto" in request.values.get("flash_attn", ()) and not has_auto_flash_attention(usage):
        raise Unsupported("This build's llama-bench has no -fa auto, and would take it for 0. Use -fa 1.")
    pinned = {name: [flag.pinned] for name, flag in SETTING_FLAGS.items() if flag.pinned and flag.short in known}
    if request.values.keys() & _LOADING:
        pinned.pop("load_mode", None)
    if "load_mode" in pinned or request.values.keys() & _LOADING:
        pinned = {name: values for name, values in pinned.items() if name not in _OLD_LOADING}
    words = []
    for name, values in (pinned | request.values).items():
        if name == "n_depth" and values == ["0"]:
            continue
        for value in values if name == "pg" else [",".join(values)]:
            words += [FLAGS[name].short, value]
    words += request.others
    lacking = [word for word in words if re.fullmatch(r"--?[a-zA-Z][\w-]*", word) and word not in known | _ALWAYS]
    if lacking and "--n-prompt" in known:
        raise Unsupported(f"This build's llama-bench has no {lacking[0]}.")
    return words


def _expanded(value: str) -> list[str]:
    """A range such as 16-64*2, written out, since older builds take none."""
    if not (match := _RANGE.fullmatch(value)):
        return [value]
    number, last, step, values = int(match[1]), int(match[2]), int(match[4] or 1), []
    while number <= last and len(values) <= MOST_COMBINATIONS:
        values.append(str(number))
        number = number * step if match[3] == "*" else number + step
    if not 0 < len(values) <= MOST_COMBINATIONS:
        raise VkwatchError(f"The range {value} is empty, or too long.")
    return values


def _as_printed(name: str, value: str) -> str:
    parts = re.split("[/;]", value) if name == "tensor_split" else [value]
    return "/".join(setting_text(name, part) or "" for part in parts)
