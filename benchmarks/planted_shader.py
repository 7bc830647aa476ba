"""Copy a build, and make some of its shaders skip their work: it is then faster, and wrong.

    python benchmarks/planted_shader.py BIN FOLDER 'mul_mat_vec_id_q4_k.*'

The SPIR-V is patched inside the copy's libggml-vulkan, which must be an ELF library.
"""

import re
import shutil
import struct
import sys
from array import array
from collections.abc import Iterator
from pathlib import Path

DYNAMIC_SYMBOLS = 11
MAGIC, HEADER_WORDS = 0x07230203, 5
CONSTANTS = (43, 50, 52)  # OpConstant, OpSpecConstant and OpSpecConstantOp
UNSIGNED_LESS_THAN, LOOP_MERGE, BRANCH_CONDITIONAL = 176, 246, 250


def skip_loops(words: array) -> int:
    """Turn `i < n` into `i < i` in each loop whose length comes from the tensors. Returns how many there were."""
    constants, comparisons, skipped, in_loop_header, at = set(), {}, 0, False, HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 2**16)
        if opcode in CONSTANTS:
            constants.add(words[at + 2])
        elif opcode == UNSIGNED_LESS_THAN and words[at + 4] not in constants:
            comparisons[words[at + 2]] = at
        elif opcode == LOOP_MERGE:
            in_loop_header = True
        elif opcode == BRANCH_CONDITIONAL:
            if in_loop_header and (comparison := comparisons.get(words[at + 1])):
                words[comparison + 4] = words[comparison + 3]
                skipped += 1
            in_loop_header = False
        at += length
    return skipped


def symbols(elf: bytearray) -> Iterator[tuple[str, slice]]:
    """A 64-bit library's exported names, with their addresses. Those of constants are also their places in the file."""
    table, count = struct.unpack_from("<Q12xH", elf, 40)
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * index) for index in range(count)]
    _, start, length, link = next(section for section in sections if section[0] == DYNAMIC_SYMBOLS)
    _, names, _, _ = sections[link]
    for name, address, size in struct.iter_unpack("<I4xQQ", elf[start : start + length]):
        yield elf[names + name : elf.index(0, names + name)].decode(), slice(address, address + size)


def plant(original: Path, folder: Path, shaders: str) -> Path:
    """Returns the copy's folder of programs. `shaders` is a regular expression for their names in ggml."""
    for part in (original, original.parent / "lib"):
        (folder / part.name).mkdir(parents=True)
        for file in part.glob("*"):
            if file.name in ("llama-bench", "llama-perplexity"):  # a link would find the original's libraries
                shutil.copy2(file, folder / part.name)
            elif file.name.startswith("lib"):
                (folder / part.name / file.name).symlink_to(file.resolve())
    if (original.parent / "conda-meta").exists():
        (folder / "conda-meta").mkdir()

    links = sorted(folder.glob("*/libggml-vulkan.so*"))
    content, skipped = bytearray(links[0].read_bytes()), 0
    for place in [place for name, place in symbols(content) if re.fullmatch(f"(?:{shaders})_data", name)]:
        words = array("I", content[place])
        assert words[0] == MAGIC
        skipped += skip_loops(words)
        content[place] = words.tobytes()
    if not skipped:
        sys.exit(f"No shader called {shaders} has a loop to skip.")
    patched = links[0].with_name("planted")
    patched.write_bytes(content)
    for link in links:
        link.unlink()
        link.symlink_to(patched.name)
    return folder / original.name


if __name__ == "__main__":
    print(plant(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), sys.argv[3]))
