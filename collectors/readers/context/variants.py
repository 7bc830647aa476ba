"""Decide which captions make their tables variants."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ....data.model.runs import Build
from ..labels import is_label, is_patched, named_build, named_policy, tidy_label
from ..rows import Block, Caption


def label_blocks(blocks: Sequence[Block]) -> None:
    # `PR:` also heads the next table, if that has no caption and is of the same build.
    for before, block in pairwise(blocks):
        if block.caption is None and before.caption and before.caption.is_label and before.build == block.build:
            block.caption = before.caption
    # "Before the slowdown" and "After the slowdown" are `before` and `after`, which are easier to type.
    profiles = [(block, block.caption) for block in blocks if block.caption and block.rows[0].subject.op]
    endings = {caption.text.lower().partition(" ")[2] for _, caption in profiles}
    for block, caption in profiles if len(profiles) > 1 and len(endings) == 1 else ():
        if is_label(word := caption.text.split()[0]):
            block.caption = Caption(tidy_label(word) or word, True)
    captions: dict[Build, set[str | None]] = defaultdict(set)
    for block in blocks:
        captions[block.build].add(block.caption and block.caption.text)
    alike: dict[object, list[Block]] = defaultdict(list)
    for block in blocks:
        caption, first = block.caption, block.rows[0]
        if caption and caption.is_label and not all(row.origin.label for row in block.rows):
            block.label = caption.text if _needs_label(caption.text, block, len(captions[block.build]) > 1) else None
        else:
            logged = str(block.devices), block.hinted, str(block.variables)
            alike[block.build, first.origin, block.first_test, logged].append(block)
    # Any caption will do where tables would otherwise pass for repeats.
    for group in alike.values():
        captioned = [(block, block.caption.text) for block in group if block.caption]
        for block, text in captioned if len({text for _, text in captioned}) > 1 else ():
            if all(row.origin.label for row in block.rows):  # its columns are the variants, and must stay comparable
                block.add_settings({"table": text})
            else:
                block.label = text


def _needs_label(text: str, block: Block, build_is_shared: bool) -> bool:
    """`before` and `after` need none where their own builds tell them apart, nor where their command lines do."""
    if is_patched(text):
        return True
    if block.variables:
        return False
    numbered = block.build.number is not None or block.rows[0].origin.build.number is not None
    shared = build_is_shared and block.build.number is not None and not named_build(text)
    return bool(named_policy(text)) or not numbered or shared
