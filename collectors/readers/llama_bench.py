"""How llama-bench writes a build, a test and a setting. Every format, and a live run, spells them this way."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ...data.model.runs import Build
from .rows import Block, Row
from .syntax.cells import BadRow, parse_count, parse_name, parse_number

# llama-bench is younger than this build, so a lower number comes from a shallow clone or another repository.
FIRST_BUILD = 1000
IK_FORK = "ik_llama.cpp"
IK_SETTINGS = {"mla_attn", "attn_max_batch", "ser", "fused_moe", "fused_up_gate", "use_thp", "grouped_er"}
# Between these builds mmap was off for a while. data/model/series.py places the rows that say nothing of it.
LAST_WITH_MMAP, MMAP_AGAIN = 7700, 8577
LAST_WITHOUT_FLASH_ATTENTION, AUTO_FLASH_ATTENTION = 9222, 9637

_NUMBER = re.compile(r"[-+−]?\d[\d.,' ]{0,30}(?:[eE][-+]?\d+)?")
_HASH = re.compile(r"[0-9a-f]{6,64}")
_WORDS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


def setting_text(key: str, value: object) -> str | None:
    """One spelling for what JSON, CSV, Markdown and spreadsheets each write their own way."""
    if (text := parse_name(value)) is None:
        return None
    text = _WORDS.get(text.lower(), text)
    if key != "ser" and _NUMBER.fullmatch(text):
        with suppress(BadRow):
            grouped = re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text)
            amount = parse_count(text, key) if grouped else parse_number(text, key, ",")
            text = f"{amount:.2f}" if key == "tensor_split" else f"{amount:.15g}"
    return "auto" if (key, text) == ("flash_attn", "-1") else text


def reported_build(commit: object, build_number: object, label: str | None = None) -> Build:
    """The build that a binary reports, without a hash or a number that cannot be right."""
    text = str(commit or "").strip().lower().removesuffix("-dirty")
    counted = parse_count(build_number, "build_number") if build_number else 0
    return Build(
        commit=text if _HASH.fullmatch(text) else None,
        number=counted if FIRST_BUILD <= counted < 1_000_000 else None,
        label=label or ("uncommitted" if str(commit).endswith("-dirty") else None),
    )


def test_name(n_prompt: int, n_gen: int, n_depth: int = 0) -> str:
    name = "+".join(f"{kind}{tokens}" for kind, tokens in (("pp", n_prompt), ("tg", n_gen)) if tokens)
    return f"{name} @ d{n_depth}" if name and n_depth else name


def base_name(path: object) -> str | None:
    return parse_name(re.split(r"[/\\]", str(path or ""))[-1])


def write_in_defaults(tables: Sequence[tuple[Block, int | None]]) -> None:
    """Markdown leaves out a default. Add those that follow from a table's build, or from another table of it."""
    shown: dict[int | None, set[tuple[str, str]]] = defaultdict(set)
    for block, build in tables:
        shown[build].update(item for row in block.rows for item in row.subject.settings.items())
    for block, build in tables:
        block.rows = [_filled(row, build, shown[build]) for row in block.rows]


def _filled(row: Row, build: int | None, shown: set[tuple[str, str]]) -> Row:
    settings, defaults = row.subject.settings, {}
    if build is not None and not LAST_WITH_MMAP < build < MMAP_AGAIN:
        defaults["use_mmap"] = "1"
    elif (("use_mmap", "0") in shown) != (("use_mmap", "1") in shown):
        defaults["use_mmap"] = "1" if ("use_mmap", "0") in shown else "0"
    # `auto` arrived together with the default of -1 for ngl.
    if (build or 0) >= AUTO_FLASH_ATTENTION or (build is None and settings.get("n_gpu_layers") == "-1"):
        defaults["flash_attn"] = "auto"
    elif build is not None and build <= LAST_WITHOUT_FLASH_ATTENTION:
        defaults["flash_attn"] = "0"
    return row.with_subject(settings=defaults | settings) if defaults else row
