"""How llama-bench writes a build, a test and a setting. Every format, and a live run, spells them this way."""

import re
from contextlib import suppress

from ...data.model.runs import Build
from .syntax.cells import BadRow, parse_count, parse_name, parse_number

# llama-bench is younger than this build, so a lower number comes from a shallow clone or another repository.
FIRST_BUILD = 1000
IK_FORK = "ik_llama.cpp"
IK_SETTINGS = {"mla_attn", "attn_max_batch", "ser", "fused_moe", "fused_up_gate", "use_thp", "grouped_er"}

_NUMBER = re.compile(r"[-+−]?\d[\d.,' ]{0,30}(?:[eE][-+]?\d+)?")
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
        commit=text if re.fullmatch(r"[0-9a-f]{6,64}", text) else None,
        number=counted if FIRST_BUILD <= counted < 1_000_000 else None,
        label=label or ("uncommitted" if str(commit).endswith("-dirty") else None),
    )


def test_name(n_prompt: int, n_gen: int, n_depth: int = 0) -> str:
    name = "+".join(f"{kind}{tokens}" for kind, tokens in (("pp", n_prompt), ("tg", n_gen)) if tokens)
    return f"{name} @ d{n_depth}" if name and n_depth else name


def base_name(path: object) -> str | None:
    return parse_name(re.split(r"[/\\]", str(path or ""))[-1])
