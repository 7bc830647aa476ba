"""The installed `vkwatch` command, and a quick way to run it."""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

VKWATCH = str(Path(sys.executable).with_name("vkwatch"))

# Loading these is most of a short command's time. vkwatch's own modules are not among them, and load as they always do.
_LIBRARIES = ["duckdb", "filelock", "httpx", "msgspec", "numpy", "platformdirs", "psutil", "typer"]
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


_OUR_START = _start_up_variables(os.environ)


def run_vkwatch(arguments, env, input, timeout):
    """Run the command's script in a new process, forked from one that has loaded the libraries where that can be."""
    command = [VKWATCH, *arguments]
    if sys.platform != "linux" or input is not None or _start_up_variables(env) != _OUR_START:
        return subprocess.run(command, capture_output=True, encoding="utf-8", input=input, env=env, timeout=timeout)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_LIBRARIES, "pytest"])  # each child runs pytest's script again, as a module
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        process = context.Process(target=_run_script, args=(command, env, streams))
        process.start()
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(command, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text("utf-8") for path in streams))


def _run_script(command, env, streams):
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(env)
    atexit._clear()  # the libraries' belong to the process that loaded them
    sys.argv, tempfile.tempdir = command, None
    try:
        runpy.run_path(VKWATCH, run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing ends a process without them
