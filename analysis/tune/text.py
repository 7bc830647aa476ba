"""Workarounds in words."""

from collections.abc import Iterator, Sequence

from ...data.text import listed


def workaround_sentences(working: Sequence[str], levelling: Sequence[str]) -> Iterator[str]:
    if working:
        yield f"Workaround: {listed(working, word='or')}."
    if levelling:
        yield f"It is gone with {listed(levelling, word='or')}: both builds are level there, which hints at the cause."
