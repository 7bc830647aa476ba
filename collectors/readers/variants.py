"""Decide which captions make their tables variants."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ...data.model.runs import Build
from .captions import Caption
from .labels import is_patched, named_build, named_policy
from .rows import Block


def label_blocks(captioned: Sequence[tuple[Caption | None, Block]]) -> None:
    captions = _carried(captioned)
    texts: dict[Build, set[str | None]] = defaultdict(set)
    for caption, block in captions:
        texts[block.build].add(caption and caption.text)
    alike: dict[object, list[tuple[str | None, Block]]] = defaultdict(list)
    for caption, block in captions:
        if caption and caption.plain and not _has_labelled_columns(block):
            block.label = caption.text if _needs_label(caption.text, block, len(texts[block.build]) > 1) else None
        else:
            alike[_situation(block)].append((caption and caption.text, block))
    # Any caption will do where tables would otherwise pass for repeats.
    for group in alike.values():
        if len({text for text, _ in group} - {None}) > 1:
            for text, block in group:
                _set_apart(block, text)


def _carried(captioned: Sequence[tuple[Caption | None, Block]]) -> list[tuple[Caption | None, Block]]:
    """`PR:` also heads the next table, if that has no caption and is of the same build."""
    carried: list[tuple[Caption | None, Block]] = []
    for caption, block in captioned:
        last, before = carried[-1] if carried else (None, block)
        inherits = caption is None and last and last.plain and before.build == block.build
        carried.append((last if inherits else caption, block))
    return carried


def _needs_label(text: str, block: Block, build_is_shared: bool) -> bool:
    """`before` and `after` need none where their own builds tell them apart, nor where their command lines do."""
    if is_patched(text):
        return True
    if block.variables:
        return False
    numbered = block.build.number is not None or block.rows[0].origin.build.number is not None
    shared = build_is_shared and block.build.number is not None and not named_build(text)
    return bool(named_policy(text)) or not numbered or shared


def _has_labelled_columns(block: Block) -> bool:
    return all(row.origin.label for row in block.rows)


def _situation(block: Block) -> object:
    first = block.rows[0]
    return block.build, first.origin, first.key, str(block.devices), str(block.variables)


def _set_apart(block: Block, text: str | None) -> None:
    if text and _has_labelled_columns(block):  # its columns are the variants, and must stay comparable
        block.rows = [
            replace(row, subject=replace(row.subject, settings=row.subject.settings | {"table": text}))
            for row in block.rows
        ]
    else:
        block.label = text
