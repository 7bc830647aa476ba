"""Copy a build, and make some of its shaders skip their work: it is then faster, and wrong.

    python benchmarks/planted_shader.py BIN FOLDER 'mul_mat_vec_id_q4_k.*'

The SPIR-V is patched inside the copy's libggml-vulkan, which must be an ELF library. Needs binutils' nm.
"""

import re
import shutil
import subprocess
import sys
from array import array
from pathlib import Path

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
    symbols = subprocess.run(["nm", "-DS", links[0]], capture_output=True, text=True, check=True).stdout
    for address, size in re.findall(rf"^(\w+) (\w+) R (?:{shaders})_data$", symbols, re.MULTILINE):
        place = slice(int(address, 16), int(address, 16) + int(size, 16))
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
