"""Run a program so that nothing it started outlives it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from .system import kill_process_group, shell_command, watchdog

Command = str | Sequence[str | Path]  # a string goes to the shell

KEPT_BYTES = 16 * 2**20  # of each stream: its start and its end
_MARK = "VKWATCH_PROCESS"


@dataclass(frozen=True)
class Finished:
    command: str
    returncode: int  # negative for a signal
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out

    @property
    def log(self) -> str:
        return "\n".join(text for text in (self.stdout, self.stderr) if text)

    @property
    def last_error_line(self) -> str:
        return self.stderr.strip().rpartition("\n")[2]


class Process:
    """A running program. It writes to files, so neither a full pipe nor a child that holds one can block us."""

    def __init__(
        self, command: Command, env: Mapping[str, str] | None, cwd: Path | None, out: IO[bytes], err: IO[bytes]
    ) -> None:
        shell = isinstance(command, str)
        self.command = command if shell else shell_command(command)
        self._out, self._err, self._killed = out, err, False
        self._mark = f"{_MARK}_{uuid.uuid4().hex.upper()}"
        self._older = set(psutil.pids())
        started = time.perf_counter()
        self._popen = subprocess.Popen(
            command,
            shell=shell,
            env={**(os.environ if env is None else env), self._mark: "1"},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        self.pid = self._popen.pid
        # A thread, since Popen's own wait with a timeout polls, and would round a wall time up by as much as 50 ms.
        self._ended, self._seconds = threading.Event(), 0.0
        threading.Thread(target=self._wait, args=[started], daemon=True).start()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def finish(self, timeout: float | None) -> Finished:
        """Wait for it, for that many seconds at most, and give its output."""
        self._ended.wait(timeout)
        timed_out = self.running
        self.kill()
        return Finished(self.command, self._popen.wait(), _text(self._out), _text(self._err), self._seconds, timed_out)

    def kill(self) -> None:
        """End the whole tree. Children that left the process group are found by a variable that they inherit."""
        if self._killed:
            return
        self._killed = True
        descendants = []
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error):
                if self._mark in (process := psutil.Process(pid)).environ():
                    descendants += [process, *process.children(recursive=True)]
        kill_process_group(self.pid)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        self._ended.wait()

    def _wait(self, started: float) -> None:
        self._popen.wait()
        self._seconds = time.perf_counter() - started
        self._ended.set()


@contextmanager
def started(command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Iterator[Process]:
    """For a program to talk to while it runs. `finish(0)` stops it and gives its output."""
    with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
        process = Process(command, env, cwd, out, err)
        try:
            with watchdog(process.pid):
                yield process
        finally:
            process.kill()


def run_process(
    command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None, timeout: float | None = None
) -> Finished:
    with started(command, env=env, cwd=cwd) as process:
        return process.finish(timeout)


def gpu_program(module: str) -> list[str]:
    """The command that runs a module of collectors/gpu, which vkwatch's own process never loads."""
    return [sys.executable, "-P", "-m", f"vkwatch.collectors.gpu.{module}"]


def _text(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(KEPT_BYTES // 2)
    file.seek(max(len(start), size - KEPT_BYTES // 2))
    return (start + file.read()).decode(errors="replace")
