import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vkwatch.collectors.benchmarks.trial import failure_of
from vkwatch.collectors.machine import system
from vkwatch.collectors.machine.lock import machine_lock
from vkwatch.collectors.machine.process import Process, run_process

# The grandchild holds the machine's lock for as long as it lives. It has none of vkwatch's marks in its environment.
HOLD = """
import pathlib, time
from vkwatch.collectors.machine.lock import machine_lock
with machine_lock(print):
    pathlib.Path("held").touch()
    time.sleep(600)
"""
PARENT = f"""
import os, subprocess, sys
env = {{name: value for name, value in os.environ.items() if not name.startswith("VKWATCH_PROCESS")}}
subprocess.run([sys.executable, "-c", {HOLD!r}], env=env)
"""


def soon(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_free():
    def refuse(message):
        raise BlockingIOError

    try:
        with machine_lock(refuse):
            return True
    except BlockingIOError:
        return False


def test_a_hang_times_out_and_its_whole_tree_ends():
    with Process([sys.executable, "-c", PARENT]) as process:
        assert soon(Path("held").exists) and not is_free()
        assert process.finish(0.1).timed_out
    assert soon(is_free)


def test_the_tree_ends_when_vkwatch_is_killed():
    script = "import sys; from vkwatch.collectors.machine.process import run_process; run_process(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", script, sys.executable, "-c", PARENT]) as job:
        assert soon(Path("held").exists) and not is_free()
        job.kill()
    assert soon(is_free)


@pytest.mark.parametrize(("fault", "signature"), [("crash", "SIGSEGV"), ("abort", "ggml.c: no room for N nodes")])
def test_a_crash_has_one_signature_on_every_system(stand_in, fault, signature):
    assert failure_of(run_process([stand_in, fault], timeout=120)).signature == signature


def test_a_printed_command_can_be_pasted_into_the_shell(stand_in):
    words = ["plain", "two words", "a&b|c>d", "it's", "(x)", "C:\\my folder\\", "tg128 @ d4096"]
    assert run_process(system.shell_command([stand_in, "echo", *words])).stdout.splitlines() == words


def test_a_program_is_found_in_its_folder_and_never_in_the_current_one(stand_in, tmp_path):
    shutil.copy(stand_in, f"only-here{stand_in.suffix}")
    (tmp_path / "empty").mkdir()
    assert system.find_program("only-here", tmp_path / "empty") is system.find_program("only-here") is None
    assert system.find_program(str(tmp_path / "only-here")) == tmp_path / f"only-here{stand_in.suffix}"


def test_the_processor_has_its_name():
    assert "Stepping" not in system.cpu_name() != ""


def test_the_lock_s_folder_is_not_the_user_s_own():
    assert system.SHARED_FOLDER.is_dir()
    assert Path.home() not in system.SHARED_FOLDER.parents
