"""as_strings.py COMPILER ARGUMENTS...: compile ggml's arrays of SPIR-V as string literals, which hold the same bytes.

ggml writes its shaders into C++ with a number for each byte. A compiler takes longer over the largest of those files
than over any other, and nothing else can run meanwhile. It reads strings over ten times as fast.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

GENERATED = (".comp.cpp", "ggml-vulkan-shaders.cpp")

# SPIR-V ends with a zero byte, and a literal's terminator takes its place.
_ARRAY = re.compile(rb"(unsigned char \w+_data\[\d+\] = )\{\n([0-9a-fx,\n]*)0x00?,\n*\};")


def main(*command: str) -> int:
    match [word for word in command if word.endswith(GENERATED)]:
        case [source] if "-c" in command:
            options = [word for word in command if word != source]
        case _:
            os.execvp(command[0], command)
    text = _ARRAY.sub(_as_string, Path(source).read_bytes())
    # -w, since Clang warns of long literals.
    from_input = ["-w", "-iquote", str(Path(source).parent), "-x", "c++", "-"]
    return subprocess.run([*options, *from_input], input=text).returncode


def _as_string(array: re.Match[bytes]) -> bytes:
    return b'%s"%s";' % (array[1], array[2].translate(None, b",\n").replace(b"0x", b"\\x"))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
