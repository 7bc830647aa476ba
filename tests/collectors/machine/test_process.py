import subprocess
import sys
import time
from pathlib import Path

import pytest

from processes import ends
from vkwatch.collectors.machine import process
from vkwatch.collectors.machine.process import KEPT_BYTES, run_process


def test_ctrl_c_just_after_the_start_ends_the_program(monkeypatch):
    started = []

    def interrupt(pid):
        started.append(pid)
        time.sleep(0.2)
        raise KeyboardInterrupt

    monkeypatch.setattr(process.system, "process_tree", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_process(["sleep", "60"])
    assert ends(*started)


def test_a_hang_times_out_and_its_whole_tree_ends():
    finished = run_process(
        "sleep 60 & echo $!; (setsid sleep 60 & echo $!); env -i sleep 60 & echo $!; wait", timeout=1
    )
    assert finished.timed_out and not finished.ok
    assert [ends(int(pid)) for pid in finished.stdout.split()] == [True] * 3


def test_what_a_program_leaves_behind_neither_blocks_nor_survives():
    finished = run_process("sleep 60 & echo $!", timeout=30)
    assert finished.ok
    assert ends(int(finished.stdout))


def test_a_program_ends_when_vkwatch_is_killed():
    program = "sleep 0.2; echo $$ > pid; kill -9 $PPID; exec sleep 60"
    script = f"from vkwatch.collectors.machine.process import run_process; run_process({program!r})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert ends(int(Path("pid").read_text()))


def test_a_long_wait_reports_the_last_line(monkeypatch):
    monkeypatch.setattr(process, "PROGRESS_SECONDS", 0)
    command = "echo one; echo two; until [ -e two ]; do sleep 0.05; done"
    assert run_process(command, timeout=60, on_wait=lambda seconds, line: Path(line).touch()).ok


def test_a_flood_of_output_keeps_its_start_and_its_end():
    text = run_process(f"echo first; head -c {2 * KEPT_BYTES} /dev/zero; printf '\\377last'").stdout
    assert (text[:5], text[-5:], len(text)) == ("first", "\ufffdlast", KEPT_BYTES)
