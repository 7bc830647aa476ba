"""cached_glslc.py CACHE GLSLC ARGUMENTS...: run glslc, unless it has compiled the same files with the same options.

The key is the text of the files, since preprocessing them takes glslc nearly as long as compiling.
"""

# This runs once for each shader, and importing pathlib would double the time of a hit.
# ruff: noqa: PTH103, PTH105, PTH113, PTH118, PTH120, PTH123

import hashlib
import os
import sys

# Any other option may read further files, or put a path into the shader, so the cache is not used with it.
_PLAIN_OPTIONS = ("-D", "-O", "-fshader-stage=", "--target-env=")


def main(cache: str, glslc: str, *arguments: str) -> int:
    options = [word for word in arguments if word.startswith(_PLAIN_OPTIONS)]
    match [word for word in arguments if word not in options]:
        case [source, "-o", output] if output != "-":
            depfile = None
        case [source, "-o", output, "-MD", "-MF", depfile] if output != "-":
            pass
        case _:
            os.execv(glslc, [glslc, *arguments])
    files = _with_includes(source)
    key = hashlib.sha256(repr([options, *files.values()]).encode()).hexdigest()
    entry = os.path.join(cache, key)
    _lock(f"{cache}.lock", place=int(key[:7], 16))
    try:
        os.utime(entry)
        _write(output, _read(entry))
    except FileNotFoundError:
        if status := _compile([glslc, *arguments], output, entry):
            return status
    if depfile:
        # ggml asks only for the first variant's includes, so it would miss a change to a file that only others use.
        needs = " ".join(path.replace(" ", "\\ ") for path in files)
        _write(depfile, os.fsencode(f"{output}: {needs}\n"))
    return 0


def _lock(path: str, place: int) -> None:
    """One byte of this file, until the process ends. Builds side by side want the same shaders at the same time."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    os.lseek(file, place, os.SEEK_SET)
    os.lockf(file, os.F_LOCK, 1)


def _with_includes(source: str) -> dict[str, tuple[str, str]]:
    """By path, the name and digest of this file and of all that it names in quotes, whatever the #if around them."""
    files, waiting = {}, [os.path.split(source)]
    while waiting:
        folder, name = waiting.pop()
        path = os.path.normpath(os.path.join(folder, name))
        if path not in files and os.path.isfile(path):
            text = _read(path)
            files[path] = name, hashlib.sha256(text).hexdigest()
            quoted = [word for word in text.split(b'"')[1:-1] if b"\n" not in word]
            waiting += [(os.path.dirname(path), word.decode(errors="replace")) for word in quoted]
    return files


def _compile(command: list[str], output: str, entry: str) -> int:
    import subprocess

    finished = subprocess.run(command, stderr=subprocess.PIPE)
    sys.stderr.buffer.write(finished.stderr)
    if finished.returncode == 0 and not finished.stderr:  # ggml takes a warning for a failure
        unfinished = f"{entry}.{os.getpid()}"
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        _write(unfinished, _read(output))
        os.replace(unfinished, entry)
    return finished.returncode


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
